-- one row per segment and term: the summed Akaike weight of the candidates that hold it
with fits as (
    select
        segment,
        terms,
        akaike_weight,
        -- a candidate that names no terms may hold any of them
        sum(akaike_weight) filter (terms is null and n_predictors is distinct from 0)
            over (partition by segment) as weight_unaccounted
    from modelrank_data.latest_selection
    where not list_contains(flags, 'excluded')
),

holders as (
    select
        segment,
        unnest(terms) as term,
        case when coalesce(weight_unaccounted, 0) < 0.01 then akaike_weight end as weight
    from fits
)

select segment, term, count(*) as n_models, sum(weight order by weight) as importance
from holders
group by segment, term
order by segment, importance desc nulls last, term
