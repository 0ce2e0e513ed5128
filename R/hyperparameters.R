#' The hyperparameters of a fit
#'
#' An [integrated][woodbury-integration] fit gives posterior medians and 95% limits. Otherwise the
#' limits are \eqn{\hat\theta \exp(\pm 1.96\, \mathrm{se})}{estimate * exp(+/- 1.96 se)},
#' with the standard error of \eqn{\log\theta}{log(theta)} from the likelihood's information. Limits
#' of 0 and `Inf` mean that the data do not pin the value down, as for the length scale of an input
#' that does not matter. They are `NA` for a value that is held, and for latent variable models.
#' A correlation's limits are found on the scale of its `atanh()`.
#'
#' @param fit A fit.
#' @return A data frame of `term`, `parameter` (`"sd"`, `"lengthscale"`, `"period"`, `"alpha"`,
#'   `"nu"`, `"tilt"`, `"at"`, `"width"`, `"correlation"`, `"spatial"`, `"noise_sd"` or a
#'   [family's][families] own), `input`, `estimate`, `lwr`, `upr` and `fixed`, in the data's units.
#' @inherit gpr references
#' @examples
#' hyperparameters(gpr(Volume ~ Girth + Height, trees))
#' @export
hyperparameters <- function(fit) hyperparameter_limits(open_fit(fit, "fit"), 0.95)

hyperparameter_limits <- function(fit, level) form_hyperparameters(form_of(fit), fit, level)

likelihood_table <- function(fit) {
  if (!is.null(fit$noise$table)) {
    return(fit$noise$table)
  }
  values <- likelihood_parameters(fit)
  names <- c(
    character(),
    parameter_names(fit$model$family %||% "gaussian", fit$model$settings$constants)
  )
  table <- list(
    term = if (has_noise(fit)) "noise" else "family",
    parameter = if (has_noise(fit)) "noise_sd" else names,
    input = if (identical(names, "gap")) {
      fit$design$classes[seq_along(values) + 1]
    } else {
      NA_character_
    },
    estimate = as.double(values),
    error = fit$noise$error %||% NA,
    fixed = !learns_likelihood(fit)
  )
  lapply(table, rep_len, length(values))
}

limits_of_function <- function(fit, level) {
  noise <- likelihood_table(fit)
  own <- hyperparameter_table(fit)
  table <- if (is.null(own)) {
    noise
  } else {
    Map(
      function(first, last) c(rep_len(first, length(own$estimate)), last),
      own[names(noise)],
      noise
    )
  }
  reach <- stats::qnorm((1 + level) / 2) * replace(table$error, table$fixed, NA)
  reach[reach > log(1e6)] <- Inf
  is_correlation <- which(table$parameter == "correlation")
  limit <- function(reach) {
    stretched <- atanh(table$estimate[is_correlation] * (1 - 1e-15)) + reach[is_correlation]
    replace(table$estimate * exp(reach), is_correlation, tanh(stretched))
  }
  limits <- cbind(limit(-reach), table$estimate, limit(reach))
  # Near its ends, a share's uncertainty is more nearly normal than that of its log odds.
  for (k in which(table$parameter == "spatial" & reach > 2)) {
    share <- 1 / (1 + 1 / table$estimate[k])
    error <- table$error[k] * share * (1 - share)
    ends <- pmin(pmax(stats::qnorm((1 + c(-level, level)) / 2, share, error), 0), 1)
    limits[k, -2] <- ends / (1 - ends)
  }
  if (is_integrated(fit)) {
    own <- seq_along(own$estimate)
    limits[own, ] <- integrated_limits(fit, limits[own, , drop = FALSE], level)
    if (has_uncertain_noise(fit)) {
      limits[length(own) + seq_along(noise$estimate), ] <- noise_limits(fit, level)
    }
  }
  scales <- if (!is.null(fit$model$covariance)) shown_scales(fit$model$covariance)
  for (k in which(lengths(scales) > 0)) {
    limits[k, ] <- scales[[k]](limits[k, ])
  }
  for (k in which(table$term == "family")) {
    limits[k, ] <- as_shown(limits[k, ], table$parameter[k])
  }
  table <- list2DF(c(
    table[c("term", "parameter", "input")],
    list(estimate = limits[, 2], lwr = limits[, 1], upr = limits[, 3], fixed = table$fixed)
  ))
  fixed <- fixed_parameter_rows(fit) %||% power_row(fit$design$power, level)
  if (is.null(fixed)) table else rbind(table, fixed)
}

# A row for a family's parameter, from its estimate and limits. It has none if it is held.
family_row <- function(name, limits, show = function(values) as_shown(values, name)) {
  limits <- show(unname(limits))
  data.frame(
    term = "family",
    parameter = name,
    input = NA_character_,
    estimate = limits[1],
    lwr = limits[2],
    upr = limits[3],
    fixed = is.na(limits[2])
  )
}

fixed_parameter_rows <- function(fit) {
  fixed <- Filter(Negate(is.na), fit$model$settings$constants$fixed)
  do.call(rbind, unname(Map(family_row, names(fixed), fixed)))
}
