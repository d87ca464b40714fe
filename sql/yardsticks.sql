-- one row per segment of the latest run: the rows that judged it, its loss and criterion, and a backtest's times
select *
from modelrank_data.latest_yardsticks
order by segment
