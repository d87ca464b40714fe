-- one row per model of the latest run, the most often selected first; Selection.overall is the same table
select *
from modelrank_data.latest_overall
order by n_selected desc, loss_ratio nulls last, mean_rank nulls last, model_id
