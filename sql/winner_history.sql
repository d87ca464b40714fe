-- one row per run and segment: its winner, and the winner of the last earlier run that had one there
with successions as (
    select
        run.run_number,
        run.run_id,
        run.as_of,
        winner.segment,
        winner.model_id,
        lag(winner.model_id) over (partition by winner.segment order by run.run_number) as previous_model_id,
        run.run_number = max(run.run_number) over () as is_latest
    from modelrank_data.all_winners as winner
    inner join modelrank_data.all_runs as run on winner.run_id = run.run_id
    where winner.model_id is not null
)

select
    run_id,
    as_of,
    segment,
    model_id,
    previous_model_id,
    coalesce(model_id <> previous_model_id, false) as changed,
    is_latest
from successions
order by run_number, segment
