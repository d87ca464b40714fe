-- one row per segment: the selected candidate, the runner-up, and the margin between them
with runners_up as (
    select segment, model_id as runner_up, delta
    from modelrank_data.latest_selection
    where rank is not null and not selected
    qualify row_number() over (partition by segment order by rank) = 1
)

select
    winner.segment,
    winner.model_id,
    runners_up.runner_up,
    runners_up.delta - winner.delta as margin,
    winner.* exclude (segment, model_id)
from modelrank_data.latest_selection as winner
left join runners_up on winner.segment = runners_up.segment
where winner.selected
order by winner.segment
