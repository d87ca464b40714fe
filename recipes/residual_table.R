# Makes modelrank's residual table from fits of lm, glm, glm.nb, gam, lmer, glmer and glmmTMB.
#
#   source("residual_table.R")
#   write.csv(residual_table(list(small = fit1, big = fit2)), "residuals.csv", row.names = FALSE)
#
# It defines that one name, and needs only the packages that made the fits.

residual_table <- local({
  most_gain <- 0.05 # of log-likelihood, which a fit may leave and still count as converged
  families_of_counts <- "poisson|binom|pois$"
  log_units <- c(1, log(10), log(2)) # what turns log, log10 and log2 into natural logarithms

  refuse <- function(...) stop(..., call. = FALSE)

  not_converged <- function(remedy) refuse("did not converge. ", remedy)

  is_whole <- function(values) all(abs(values - round(values)) < 1e-7)

  # Each reader gives the rows that were fitted, without the padding of na.exclude, and what describes the fit.
  # `leverage` may leave out the rows of weight 0. `traits` are what the family and the terms do not show.

  read_lm <- function(fit) {
    fit$na.action <- NULL
    list(
      y = model.response(model.frame(fit)), fitted = fit$fitted.values, weights = fit$weights, offset = fit$offset,
      leverage = hatvalues(fit), family = "gaussian", link = "identity", n_coefficients = fit$rank, terms = terms(fit)
    )
  }

  read_glm <- function(fit) {
    if (!fit$converged) not_converged("Raise maxit, or drop a predictor that gives the response away.")
    if (is.null(fit$y)) refuse("has not kept its response. Refit it with y = TRUE.")
    fit$na.action <- NULL
    list(
      y = fit$y, fitted = fit$fitted.values, weights = fit$prior.weights, offset = fit$offset,
      leverage = hatvalues(fit), family = glm_family(fit$family), link = fit$family$link, n_coefficients = fit$rank,
      terms = terms(fit)
    )
  }

  # statmod's family does not name its power, but its variance function shows it.
  glm_family <- function(family) {
    if (family$family == "Tweedie") sprintf("tweedie(%.12g)", log2(family$variance(2))) else family$family
  }

  read_glm_nb <- function(fit) {
    # On Poisson counts theta grows without end, and glm.nb warns although the likelihood has settled.
    is_poisson <- fit$theta > 100 * mean(fit$fitted.values)
    if (!is.null(fit$th.warn) && !is_poisson) not_converged("Raise maxit in glm.control.")
    modifyList(read_glm(fit), list(family = sprintf("negative_binomial(%.15g)", fit$theta)))
  }

  # With REML a gam only chooses its smoothness. Its logLik is that of the rows, as under any other method.
  read_gam <- function(fit) {
    is_cut_short <- identical(fit$outer.info$conv, "iteration limit reached")
    if (isFALSE(fit$converged) || is_cut_short) not_converged("Raise the limits in gam.control, or simplify it.")
    is_penalised <- length(fit$smooth) > 0 || length(fit$sp) > 0
    list(
      y = fit$y, fitted = fit$fitted.values, weights = fit$prior.weights, offset = fit$offset, leverage = fit$hat,
      family = gam_family(fit$family$family), link = fit$family$link, n_coefficients = if (!is_penalised) fit$rank,
      terms = fit$pterms, traits = if (is_penalised) "smooth"
    )
  }

  gam_family <- function(name) {
    if (startsWith(name, "Scaled t")) return("t")
    if (startsWith(name, "Beta regression")) return("beta")
    if (!grepl("^(gaussian|Gamma|inverse.gaussian|(quasi)?(poisson|binomial)|(Negative Binomial|Tweedie).*)$", name)) {
      refuse("has the family ", name, ", whose fitted values may be no means. Build its table by hand.")
    }
    name
  }

  read_lme4 <- function(fit) {
    if (lme4::isREML(fit)) refuse_reml()
    if (!is.finite(logLik(fit)) && any(fit@resp$weights == 0)) refuse("has rows of weight 0. Drop them, and refit.")
    report <- fit@optinfo
    # lme4's check of the gradient raises false alarms, so what counts is how much is left to gain.
    is_doubted <- any(report$conv$lme4$code < 0)
    is_short <- is_doubted && !isTRUE(gain_left(report$derivs$gradient / 2, report$derivs$Hessian / 2) < most_gain)
    if (report$conv$opt != 0 || is_short) not_converged("Scale its predictors, or try lme4::allFit.")
    parts <- list(
      y = lme4::getME(fit, "y"), fitted = lme4::getME(fit, "mu"), weights = fit@resp$weights,
      offset = lme4::getME(fit, "offset"), family = family(fit)$family, link = family(fit)$link,
      n_coefficients = length(lme4::fixef(fit)), terms = terms(fit), traits = "mixed"
    )
    if (lme4::isGLMM(fit)) require_whole_likelihood(fit, parts)
    parts
  }

  require_whole_likelihood <- function(fit, parts) {
    if (!grepl(families_of_counts, tolower(parts$family))) {
      refuse("is a glmer fit of the family ", parts$family, ", whose logLik is off by several points. Use glmmTMB.")
    }
    has_no_constant <- parts$family == "binomial" && all(parts$y %in% 0:1)
    if (lme4::getME(fit, "devcomp")$dims[["nAGQ"]] > 1 && !has_no_constant) {
      refuse("has nAGQ > 1, so its logLik lacks a constant that other fits have. Refit it with nAGQ = 1.")
    }
  }

  read_glmmtmb <- function(fit) {
    if (fit$modelInfo$REML) refuse_reml()
    if (is.null(fit$sdr)) refuse("has no standard errors, so its convergence is unknown. Refit it with se = TRUE.")
    if (!fit$sdr$pdHess || gain_left(fit$sdr$gradient.fixed, solve(fit$sdr$cov.fixed, tol = 0)) >= most_gain) {
      not_converged("Simplify it, or see glmmTMB::diagnose.")
    }
    data <- fit$obj$env$data
    trials <- if (length(data$size) > 0) data$size else 1
    has_one_dispersion <- all(data$Xd == 1) && all(data$doffset == 0)
    traits <- c(
      if (ncol(data$Z) > 0) "mixed",
      if (length(glmmTMB::fixef(fit)$zi) > 0) "zero-inflated",
      if (!has_one_dispersion) "varying dispersion"
    )
    list(
      y = data$yobs / trials, fitted = na.omit(fitted(fit)), weights = data$weights * trials, offset = data$offset,
      family = glmmtmb_family(fit, has_one_dispersion), link = family(fit)$link,
      n_coefficients = sum(names(fit$fit$par) == "beta"), terms = terms(fit), traits = traits, repeats_rows = TRUE
    )
  }

  glmmtmb_family <- function(fit, has_one_dispersion) {
    name <- family(fit)$family
    if (name == "nbinom2" && has_one_dispersion) return(sprintf("negative_binomial(%.15g)", sigma(fit)))
    if (name == "tweedie") return(sprintf("tweedie(%.15g)", glmmTMB::family_params(fit)))
    name
  }

  refuse_reml <- function() {
    refuse("was fitted by REML, whose likelihood cannot be compared with others. Refit it with REML = FALSE.")
  }

  # What one more Newton step would add to the log-likelihood. It is infinite at a saddle point.
  gain_left <- function(gradient, hessian) {
    tryCatch(sum(backsolve(chol(hessian), c(gradient), transpose = TRUE)^2) / 2, error = function(error) Inf)
  }

  readers <- list(
    lm = read_lm, aov = read_lm, glm = read_glm, negbin = read_glm_nb, gam = read_gam, lmerMod = read_lme4,
    lmerModLmerTest = read_lme4, glmerMod = read_lme4, glmmTMB = read_glmmtmb
  )

  rows_of <- function(fit, parts) {
    frame <- model.frame(fit)
    weights <- if (is.null(parts$weights)) 1 else parts$weights
    if (is.matrix(frame[[1]]) && ncol(frame[[1]]) == 2 && !all(frame[["(weights)"]] %in% 0:1)) {
      refuse("has both a cbind response and weights. Multiply both counts by the weights, and refit.")
    }
    rows <- data.frame(
      row_id = rownames(frame), y = as.numeric(parts$y), fitted = as.numeric(parts$fitted),
      sample_weight = as.numeric(weights), offset = if (is.null(parts$offset)) 0 else as.numeric(parts$offset)
    )
    is_used <- rows$sample_weight > 0
    leverage <- if (is.null(parts$leverage)) NA else as.numeric(parts$leverage)
    if (length(leverage) == nrow(rows)) leverage <- leverage[is_used]
    cbind(rows[is_used, ], leverage = leverage)
  }

  # Why R's logLik cannot stand beside that of the other classes, or NULL if it can.
  objection_to <- function(log_lik, rows, parts) {
    family <- tolower(parts$family)
    is_of_counts <- grepl(families_of_counts, family)
    counts <- if (family %in% c("binomial", "betabinomial")) c(rows$y, 1 - rows$y) * rows$sample_weight else rows$y
    # For counts, every class takes weights for repeated rows. For other families they are precision weights.
    takes_weights_alike <- is_of_counts || (family == "gaussian" && is.null(parts$repeats_rows))
    if (is_of_counts && !is_whole(counts)) {
      "its counts are not whole numbers. Fit whole counts, with any exposure as an offset."
    } else if (any(rows$sample_weight != 1) && !takes_weights_alike) {
      "it takes weights for repeated rows, where lm's are precision weights. Fit all candidates without weights."
    } else if (!is.finite(log_lik)) {
      "it is not finite."
    }
  }

  # R's own log-likelihood and count of parameters, or two NAs where modelrank has to compute them.
  likelihood_of <- function(fit, rows, parts) {
    log_lik <- suppressWarnings(logLik(fit))
    is_told_by_rows <- all(parts$traits == "smooth") && !parts$family %in% c("t", "beta", "betabinomial")
    if (parts$family == "gaussian" && is_told_by_rows && isTRUE(log_lik == -Inf)) {
      log_lik[] <- normal_log_lik(rows) # glm and gam take the logarithm of a weight of 0
    }
    objection <- objection_to(log_lik, rows, parts)
    if (is.null(objection)) return(list(log_lik = as.numeric(log_lik), n_parameters = attr(log_lik, "df")))
    if (!is_told_by_rows) refuse("has a logLik that cannot be compared: ", objection)
    list(log_lik = NA, n_parameters = NA)
  }

  normal_log_lik <- function(rows) {
    variance <- mean(rows$sample_weight * (rows$y - rows$fitted)^2)
    sum(dnorm(rows$y, rows$fitted, sqrt(variance / rows$sample_weight), log = TRUE))
  }

  table_of <- function(fit, name) {
    reader <- readers[[class(fit)[1]]]
    if (is.null(reader)) refuse("is a ", class(fit)[1], ", not a fit of lm, glm, glm.nb, gam, lmer, glmer or glmmTMB.")
    parts <- reader(fit)
    rows <- rows_of(fit, parts)
    has_intercept <- attr(parts$terms, "intercept") == 1
    is_counted <- !is.null(parts$n_coefficients)
    labels <- encodeString(attr(parts$terms, "term.labels"), quote = "'")
    data.frame(
      model_id = name, rows, n_predictors = if (is_counted) parts$n_coefficients - has_intercept else NA,
      has_intercept = has_intercept, terms = if (is_counted) sprintf("[%s]", toString(labels)) else NA,
      family = parts$family, link = parts$link, model_form = toString(c(paste(parts$link, "link"), parts$traits)),
      likelihood_of(fit, rows, parts)
    )
  }

  # A gaussian fit of the logarithm of another fit's response is a lognormal fit of that response.
  unlogged <- function(table, responses) {
    if (table$family[1] != "gaussian") return(table)
    for (response in responses) {
      plain <- response$y[match(table$row_id, response$row_id)]
      for (unit in log_units) {
        if (is_logarithm(unit * table$y, plain)) return(as_lognormal(table, plain, unit))
      }
    }
    table
  }

  # On all rows that both have. Whether they have the same rows is for modelrank to say.
  is_logarithm <- function(logged, plain) {
    is_shared <- !is.na(plain)
    if (sum(is_shared) < 2 || any(plain[is_shared] <= 0)) return(FALSE)
    all(abs(log(plain) - logged) <= 1e-12 * pmax(abs(logged), 1), na.rm = TRUE)
  }

  # The likelihood becomes that of y, by the Jacobian of the logarithm.
  as_lognormal <- function(table, plain, unit) {
    logged <- unit * table$y
    table$log_lik <- table$log_lik - sum(logged + log(unit))
    table$y <- ifelse(is.na(plain), exp(logged), plain)
    table$fitted <- exp(unit * table$fitted)
    table$offset <- unit * table$offset
    table$family <- "lognormal"
    table
  }

  # An offset that all fits share under a log link is the exposure. Any other is part of one fit's form.
  with_offsets <- function(table) {
    has_offset <- tapply(table$offset != 0, table$model_id, any)
    first_offset <- table$offset[match(table$row_id, table$row_id)]
    if (all(has_offset) && all(table$link == "log") && all(abs(table$offset - first_offset) < 1e-8)) {
      table[["(exposure)"]] <- exp(first_offset)
    } else {
      marks <- vapply(split(table[c("row_id", "offset")], table$model_id), checksum_of, "")
      suffixes <- ifelse(has_offset, paste(", offset", marks), "")
      table$model_form <- paste0(table$model_form, suffixes[table$model_id])
    }
    table[setdiff(names(table), c("offset", "link"))]
  }

  # Of each row's own value, so that offsets with the same sum, or in another order, are told apart.
  checksum_of <- function(rows) {
    path <- tempfile()
    on.exit(unlink(path))
    writeLines(sort(paste(rows$row_id, signif(rows$offset, 10)), method = "radix"), path)
    substr(tools::md5sum(path), 1, 8)
  }

  function(fits) {
    ids <- names(fits)
    if (!identical(class(fits), "list") || length(ids) == 0 || !all(nzchar(ids)) || anyDuplicated(ids) > 0) {
      refuse("residual_table takes a list of fits with a name each, as in list(small = fit1, big = fit2).")
    }
    tables <- lapply(ids, function(id) {
      tryCatch(table_of(fits[[id]], id), error = function(error) refuse("'", id, "' ", conditionMessage(error)))
    })
    responses <- unique(lapply(tables, function(table) as.list(table[c("row_id", "y")])))
    tables <- lapply(tables, unlogged, responses)
    with_offsets(do.call(rbind, c(tables, make.row.names = FALSE)))
  }
})
