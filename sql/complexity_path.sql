-- one row per segment and size: its best candidate, by the segment's criterion, or by adjusted R² for least squares in sample
with fits as (
    select
        fit.segment,
        fit.model_id,
        fit.n_predictors,
        fit.edf,
        coalesce(fit.n_predictors, fit.edf - fit.has_intercept::int, fit.n_parameters) as size,
        fit.r2,
        fit.adj_r2,
        fit.pred_r2,
        fit.cp,
        fit.sigma,
        fit.d2,
        1 - fit.loo_deviance / nullif(fit.null_deviance, 0) as loo_d2,
        fit.holdout_d2,
        details.size_criterion as criterion,
        details.size_score as score,
        details.size_order
    from modelrank_data.latest_selection as fit
    inner join modelrank_data.latest_details as details
        on fit.segment = details.segment and fit.model_id = details.model_id
    where coalesce(fit.r2, details.size_score) is not null
)

select
    segment,
    n_predictors,
    model_id,
    case when criterion = 'adj_r2' then r2 end as r2,
    case when criterion = 'adj_r2' then adj_r2 end as adj_r2,
    case when criterion = 'adj_r2' then pred_r2 end as pred_r2,
    size_order = 1 and score is not null as is_peak,
    size,
    edf,
    criterion,
    score,
    d2,
    loo_d2,
    holdout_d2,
    cp,
    case when criterion = 'adj_r2' then sigma end as sigma
from fits
where size is not null
qualify row_number() over (partition by segment, size order by size_order) = 1
order by segment, size
