-- one row per run, oldest first
select
    run_id,
    as_of,
    run_number = max(run_number) over () as is_latest,
    * exclude (run_id, as_of, run_number, settings_key)
from modelrank_data.all_runs
order by run_number
