-- one row per segment and number of predictors: the best candidate of that size; is_peak marks the best adjusted R²
with fits as (
    select
        fit.segment,
        fit.n_predictors,
        fit.model_id,
        fit.r2,
        fit.adj_r2,
        fit.pred_r2,
        details.adj_r2_order
    from modelrank_data.latest_selection as fit
    inner join modelrank_data.latest_details as details
        on fit.segment = details.segment and fit.model_id = details.model_id
    where fit.n_predictors is not null and fit.r2 is not null
)

select
    segment,
    n_predictors,
    model_id,
    r2,
    adj_r2,
    pred_r2,
    adj_r2_order = 1 and adj_r2 is not null as is_peak
from fits
qualify row_number() over (partition by segment, n_predictors order by adj_r2_order) = 1
order by segment, n_predictors
