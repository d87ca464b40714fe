-- one row per model of the latest run, the least loss first; Selection.overall is the same table
select *
from modelrank_data.latest_overall
order by loss_ratio nulls last, n_selected desc, mean_rank nulls last, model_id
