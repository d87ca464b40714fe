-- one row per model of the latest run and horizon of its backtest, over all segments
select *
from modelrank_data.latest_horizons
order by model_id, horizon
