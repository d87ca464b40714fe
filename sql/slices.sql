-- one row per leader of the latest run, column that the setting slices names, and level of that column
select *
from modelrank_data.latest_slices
order by segment, model_id, slice, level_number
