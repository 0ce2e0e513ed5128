# performance's indices of fit.

#' @exportS3Method performance::r2
r2.woodbury_fit <- function(model, ...) {
  model <- open_regression(model, "model")
  check_not_asked("r2", list(...), list(ci = NULL, by_group = FALSE, multivariate = TRUE))
  rows <- active_rows(training_rows(model, "`r2()`"))
  shares <- explained_shares(model, leave_one_out(model, rows), rows)
  structure(
    list(R2 = c(R2 = shares[[1]]), R2_loo = c(`left-out R2` = shares[[2]])),
    model_type = model_title(model),
    class = "r2_generic"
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
