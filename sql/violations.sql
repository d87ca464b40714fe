-- one row per candidate and rule that it broke in the latest run
select *
from modelrank_data.latest_violations
order by segment, model_id, rule
