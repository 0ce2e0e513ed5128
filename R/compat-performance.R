# performance's indices of fit.

#' @exportS3Method performance::r2
r2.woodbury_fit <- function(model, ...) {
  model <- open_regression(model, "model")
  check_not_asked("r2", list(...), list(ci = NULL, by_group = FALSE, multivariate = TRUE))
  rows <- active_rows(training_rows(model, "`r2()`"))
  shares <- explained_shares(model, leave_one_out(model, rows), rows)
  shares <- list(R2 = c(R2 = shares[[1]]), R2_loo = c(`left-out R2` = shares[[2]]))
  if (is_mixed_model.woodbury_fit(model)) {
    return(structure(c(performance::r2_nakagawa(model), shares), class = c("r2_nakagawa", "list")))
  }
  structure(shares, model_type = model_title(model), class = "r2_generic")
}

#' @exportS3Method insight::is_mixed_model
is_mixed_model.woodbury_fit <- function(x) {
  is_regression(x) && is.null(form_of(x)) && length(variance_components(open_fit(x, "x"))) > 0
}

# The variances behind icc() and r2(), on the link's scale (Nakagawa, Johnson and Schielzeth 2017).
#' @exportS3Method insight::get_variance
get_variance.woodbury_fit <- function(x, component = "all", ...) {
  x <- open_regression(x, "x")
  check_not_asked(
    "get_variance",
    list(...),
    list(null_model = NULL, approximation = "lognormal", model_component = "conditional")
  )
  check_one_function(x)
  rows <- active_rows(training_rows(x, "`get_variance()`"))
  components <- variance_components(x)
  covariances <- lapply(components, component_covariance, hyperparameters(x)$estimate)
  inputs <- if (length(components) > 0) kernel_inputs(x$model$covariance, rows)
  random <- sum(unlist(Map(mean_effect_variance, components, covariances, list(inputs))))
  target <- choose_target(x, NULL, x$model$covariance$terms[vapply(components, `[[`, 0L, "term")])
  target$available <- input_labels(x$design)
  fixed <- mixed_mean(x, posterior_of(x, rows, target, "mean")$mean)
  level <- mean(fixed + offset_of(x$design, rows)) +
    (stats::var(fixed) + random) / 2 * (family_of(x)$link == "log")
  residual <- link_noise(x, rows, level)
  has_intercept <- vapply(components, function(own) own$names[1] == "(Intercept)", NA)
  variances <- list(
    var.fixed = stats::var(fixed),
    var.random = random,
    var.residual = residual,
    var.distribution = residual,
    var.dispersion = 0,
    var.intercept = vapply(covariances[has_intercept], `[`, 0, 1)
  )
  component <- check_choice(
    component,
    c("all", sub("var.", "", names(variances), fixed = TRUE)),
    "component"
  )
  variances[if (component == "all") TRUE else paste0("var.", component)]
}

mean_effect_variance <- function(component, covariance, inputs) {
  leaf <- component$leaf
  if (is.null(leaf$indicates)) {
    return(c(covariance) * leaf$mean_square)
  }
  features <- inputs[, leaf$columns, drop = FALSE]
  for (k in which(leaf$indicates != 0)) {
    features[, k] <- leaf$indicates[k] < 0 | features[, k] == leaf$indicates[k]
  }
  sum(crossprod(features) * covariance) / nrow(features)
}

# The variance of a row's noise on the link's scale, where the function is at that `level`.
link_noise <- function(fit, rows, level) {
  link <- family_of(fit)$link
  if (takes(fit$design, level_forms)) {
    return(c(logit = pi^2 / 3, probit = 1)[[link]])
  }
  if (has_exact_sites(fit$model$family)) {
    return(noise_level(fit)^2 * mean(noise_variances(replace(fit$noise, "sd", 1), rows)))
  }
  fit$model$mixture <- NULL
  at <- predictive_moments(predictive_for(fit, list(mean = level), fit$noise$sd^2))
  switch(
    link,
    log = log1p(at$aleatoric / at$mean^2),
    logit = at$aleatoric / stats::dlogis(level)^2,
    at$aleatoric
  )
}

#' @exportS3Method performance::model_performance
model_performance.woodbury_fit <- function(model, metrics = "all", ...) {
  shares <- r2.woodbury_fit(model)
  table <- data.frame(
    AIC = stats::AIC(model),
    BIC = stats::BIC(model),
    R2 = unname(shares$R2),
    R2_loo = unname(shares$R2_loo),
    RMSE = sqrt(mean(stats::residuals(model)^2, na.rm = TRUE)),
    Sigma = stats::sigma(model)
  )
  if (!any(metrics %in% c("all", "common"))) {
    chosen <- match(toupper(metrics), toupper(names(table)))
    check_rule(
      !anyNA(chosen),
      metrics[is.na(chosen)],
      "metrics",
      paste("among", quoted(names(table)))
    )
    table <- table[chosen]
  }
  structure(table, class = c("performance_model", "data.frame"))
}

# compare_performance() is no generic, and takes only the classes on insight's list, but it gathers
# its models through this one. They are lent a class from that list which has no methods, and come
# as a mixed list, to which performance's likelihood-ratio tests do not apply.
#' @exportS3Method insight::ellipsis_info
ellipsis_info.woodbury_fit <- function(objects, ..., only_models = TRUE, verbose = TRUE) {
  fits <- list(objects, ...)
  typed <- as.list(substitute(list(objects, ...)))[-1]
  labels <- ifelse(vapply(typed, is.name, NA), as.character(typed), paste("Model", seq_along(fits)))
  given <- names(fits) %||% character(length(fits))
  names(fits) <- ifelse(nzchar(given), given, labels)
  warn_if_unlike(fits)
  responses <- lapply(fits, function(fit) unname(insight::get_response(fit)))
  is_own <- vapply(fits, inherits, NA, "woodbury_fit")
  fits[is_own] <- lapply(fits[is_own], function(fit) `class<-`(fit, c(class(fit), "semLm")))
  structure(
    fits,
    same_response = all(vapply(
      responses,
      function(own) isTRUE(all.equal(own, responses[[1]])),
      NA
    )),
    class = c("ListVarious", "ListModels", "list")
  )
}
