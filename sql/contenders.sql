-- one row per candidate that the data cannot separate from the best predictor
select *
from modelrank_data.latest_selection
where contender
order by segment, rank nulls last, model_id
