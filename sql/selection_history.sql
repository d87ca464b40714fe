-- one row per candidate of every run; a by column that a run lacks is null there
select run_id, as_of, * exclude (run_id, as_of)
from modelrank_data.all_selections
order by as_of, run_id, segment, rank nulls last, model_id
