-- one row per run and segment whose choice differs from the run before; p_value tests that one of the two is worse
with runs_in_turn as (
    select
        run_number,
        run_id,
        as_of,
        run_number = max(run_number) over () as is_latest,
        settings_key <> lag(settings_key) over (order by run_number) as has_other_settings
    from modelrank_data.all_runs
),

causes as (
    select
        *,
        case
            when previous_model_id is null then 'new_segment'
            when not has_segment then 'segment_gone'
            when previous_may_stay is null then 'candidate_gone'
            when has_other_settings or has_other_yardstick or was_pinned then 'settings_changed'
            when not previous_may_stay then 'candidate_gone'
            when previous_p_behind is null or model_id is null then 'not_compared'
            when is_better then 'better'
            when is_worse then 'worse'
            else 'within_noise'
        end as cause
    from modelrank_data.successions
    inner join runs_in_turn using (run_number)
)

select
    change.run_id,
    change.as_of,
    change.is_latest,
    change.segment,
    segments.* exclude (segment_number),
    change.previous_model_id,
    change.model_id,
    case
        when change.previous_model_id is null or change.model_id is null then null
        when change.cause = 'worse' then change.previous_p_ahead
        else change.previous_p_behind
    end as p_value,
    change.cause
from causes as change
inner join modelrank_data.segments_for_changes as segments on change.segment_number = segments.segment_number
where change.run_number > 1
order by change.run_number, change.segment
