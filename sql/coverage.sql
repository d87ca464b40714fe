-- one row per candidate of the latest run and quantile: the share of weight whose y is at most the prediction
select *
from modelrank_data.latest_coverage
order by segment, model_id, quantile
