-- one row per segment and term: the summed Akaike weight of the candidates that hold it
with holders as (
    select segment, unnest(terms) as term, akaike_weight
    from modelrank_data.latest_selection
    where not list_contains(flags, 'excluded')
)

select segment, term, count(*) as n_models, sum(akaike_weight order by akaike_weight) as importance
from holders
group by segment, term
order by segment, importance desc nulls last, term
