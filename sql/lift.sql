-- one row per leader of the latest run and band of its predicted rate, the lowest rates first
select *
from modelrank_data.latest_lift
order by segment, model_id, band
