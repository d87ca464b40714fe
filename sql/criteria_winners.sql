-- one row per segment and criterion: the candidate that ranking by it would put first
with wins as (
    select segment, unnest(best_on) as criterion, model_id
    from modelrank_data.latest_details
)

select segment, criterion, model_id
from wins
order by segment, criterion
