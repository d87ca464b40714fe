-- one row per segment of the latest run and band of the choice's prediction over its rival's, the lowest ratios first
select *
from modelrank_data.latest_double_lift
order by segment, band
