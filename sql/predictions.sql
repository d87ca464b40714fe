-- one row per new row of the latest run's predictions, with the chosen, the blended and the baseline's
select *
from modelrank_data.latest_predictions
