#' The effects of groups
#'
#' `nlme::ranef()` gives the posterior means of the intercepts and slopes of each level, for every
#' term that is a [group term][gpr], a [k_group()], or a [k_linear()] with `by`. `nlme::fixef()` is
#' `coef()`.
#'
#' @param object A fit from [blr()] or [gpr()].
#' @param ... Must be empty.
#' @return For `ranef()`, a list with a data frame for each grouping, those with most levels first.
#'   It has a row for each level and a column for each effect.
#' @references Bates, D., Maechler, M., Bolker, B. and Walker, S. (2015). Fitting linear
#'   mixed-effects models using lme4. *Journal of Statistical Software*, 67(1).
#' @examplesIf requireNamespace("nlme", quietly = TRUE)
#' fit <- gpr(weight ~ Time + (Time | Chick), ChickWeight)
#' head(nlme::ranef(fit)$Chick)
#' @name woodbury-effects
#' @exportS3Method nlme::ranef
ranef.woodbury_fit <- function(object, ...) {
  check_dots_empty("ranef", ...)
  object <- open_regression(object, "object")
  rows <- active_rows(training_rows(object, "`ranef()`"))
  tables <- list()
  for (product in seq_along(object$model$covariance$products)) {
    effects <- product_effects(object, rows, product)
    name <- attr(effects, "grouping")
    if (!is.null(name)) {
      tables[[name]] <- if (is.null(tables[[name]])) effects else cbind(tables[[name]], effects)
    }
  }
  if (length(tables) == 0) {
    abort("`ranef()` needs a fit with a group term, such as `(1 | g)` or `k_group(g)`.")
  }
  lapply(tables[order(-vapply(tables, nrow, 0L))], as.data.frame)
}

#' @rdname woodbury-effects
#' @exportS3Method nlme::fixef
fixef.woodbury_fit <- function(object, ...) {
  check_dots_empty("fixef", ...)
  stats::coef(open_regression(object, "object"))
}

# A matrix with its `grouping`, or NULL unless the product is groups times one linear leaf. A slope
# is a difference of predictions, which every solver can make.
product_effects <- function(fit, rows, product) {
  covariance <- fit$model$covariance
  leaves <- covariance$leaves[covariance$products[[product]]]
  is_same <- vapply(leaves, `[[`, "", "profile") == "same"
  groups <- unique(unlist(lapply(leaves[is_same], `[[`, "columns")))
  leaf <- if (!all(is_same)) leaves[!is_same][[1]]
  if (length(groups) == 0 || sum(!is_same) > 1 || any(leaf$profile != "linear", leaf$is_level)) {
    return(NULL)
  }
  inputs <- kernel_inputs(covariance, rows)
  first <- which(!duplicated(inputs[, groups, drop = FALSE]))
  first <- first[do.call(order, unname(asplit(inputs[first, groups, drop = FALSE], 2)))]
  value_at <- function(column = integer(), value = 0) {
    at <- inputs[first, , drop = FALSE]
    at[, setdiff(leaf$columns, groups)] <- 0
    at[, column] <- value
    chosen <- (seq_along(covariance$products) == product) + 0
    zeros <- rep(list(numeric(length(first))), length(fit$model$basis$origin))
    request <- list(columns = list(blocks = zeros, rows = length(first)), constant = 0, inputs = at)
    request[c("included", "averaged")] <- list(chosen, 0 * chosen)
    target <- list(available = covariance$layout$labels)
    mixed_mean(
      fit,
      by_component(fit, function(part) predict_in_core(part, request, "mean", target)$mean)
    )
  }
  indicates <- leaf$indicates %||% integer(length(leaf$columns))
  slopes <- which(indicates >= 0)
  base <- value_at()
  effects <- lapply(slopes, function(k) {
    step <- if (indicates[k] > 0 || !is.finite(leaf$divisor[k])) 1 else leaf$divisor[k]
    (value_at(leaf$columns[k], max(indicates[k], 1) * step) - base) / step
  })
  names(effects) <- (leaf$names %||% covariance$layout$name[leaf$columns])[slopes]
  if (is.null(leaf) || any(indicates < 0) || any(leaf$centre != 0)) {
    effects <- c(list(`(Intercept)` = base), effects)
  }
  labels <- unique(covariance$layout$owner[groups])
  keys <- lapply(rows$values[labels], function(value) {
    format(value[first], trim = TRUE, justify = "none", digits = 15)
  })
  effects <- do.call(cbind, effects)
  rownames(effects) <- make.unique(do.call(paste, c(unname(keys), sep = ":")))
  structure(effects, grouping = paste(labels, collapse = ":"))
}
