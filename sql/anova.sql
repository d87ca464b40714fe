-- one row per candidate and source: an analysis of deviance in the run's loss; for least squares, of variance
with fits as (
    select
        fit.*,
        details.null_pvalue,
        -- without an intercept, least squares is measured about zero, as in R
        details.is_about_zero,
        details.explained as explained_sum,
        details.total as total_sum
    from (
        select segment, model_id, rank, n, edf, n_predictors, has_intercept, df_resid, deviance, f_stat, f_pvalue
        from modelrank_data.latest_selection
    ) as fit
    inner join modelrank_data.latest_details as details
        on fit.segment = details.segment and fit.model_id = details.model_id
    where fit.edf is not null and fit.deviance is not null
),

sources as (
    select
        segment, model_id, rank, 'regression' as source, edf - (not is_about_zero)::int as edf,
        explained_sum as deviance, f_stat, f_pvalue, coalesce(f_pvalue, null_pvalue) as p_value
    from fits
    union all
    select segment, model_id, rank, 'residual', n - edf, deviance, null, null, null
    from fits
    union all
    select segment, model_id, rank, 'total', n - (not is_about_zero)::int, total_sum, null, null, null
    from fits
)

select
    segment,
    model_id,
    source,
    case when edf = round(edf) then edf::bigint end as df,
    deviance as sum_sq,
    case when edf > 0 then deviance / edf end as mean_sq,
    f_stat,
    f_pvalue,
    edf,
    deviance,
    p_value
from sources
order by segment, rank nulls last, model_id, source
