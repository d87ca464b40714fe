-- one row per candidate of the latest run
select *
from modelrank_data.latest_selection
order by segment, rank nulls last, model_id
