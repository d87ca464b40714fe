-- one row per run and segment: its winner, and the winner of the last earlier run that had one there
with successions as (
    select
        run.run_number,
        run.run_id,
        run.as_of,
        winner.segment,
        winner.segment_number,
        winner.model_id,
        winner.mean_loss,
        lag(winner.model_id) over (partition by winner.segment_number order by run.run_number) as previous_model_id,
        run.run_number = max(run.run_number) over () as is_latest
    from modelrank_data.all_winners as winner
    inner join modelrank_data.all_runs as run on winner.run_id = run.run_id
    where winner.model_id is not null
)

select
    winner.run_id,
    winner.as_of,
    winner.segment,
    segments.* exclude (segment_number),
    winner.model_id,
    winner.previous_model_id,
    coalesce(winner.model_id <> winner.previous_model_id, false) as changed,
    winner.is_latest,
    winner.mean_loss
from successions as winner
inner join modelrank_data.segments_for_winner_history as segments on winner.segment_number = segments.segment_number
order by winner.run_number, winner.segment
