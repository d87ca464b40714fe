-- one row per candidate and source of variation; without an intercept the sums are about zero, as in R
with fits as (
    select fit.*, details.explained as explained_sum, details.total as total_sum
    from (
        select segment, model_id, rank, n, n_predictors, has_intercept, df_resid, rss, f_stat, f_pvalue
        from modelrank_data.latest_selection
    ) as fit
    inner join modelrank_data.latest_details as details
        on fit.segment = details.segment and fit.model_id = details.model_id
    where fit.df_resid is not null
),

sources as (
    select segment, model_id, rank, 'regression' as source, n_predictors as df, explained_sum as sum_sq, f_stat, f_pvalue
    from fits
    union all
    select segment, model_id, rank, 'residual', df_resid, rss, null, null
    from fits
    union all
    select segment, model_id, rank, 'total', case when has_intercept then n - 1 else n end, total_sum, null, null
    from fits
)

select
    segment,
    model_id,
    source,
    df,
    sum_sq,
    case when df > 0 then sum_sq / df end as mean_sq,
    f_stat,
    f_pvalue
from sources
order by segment, rank nulls last, model_id, source
