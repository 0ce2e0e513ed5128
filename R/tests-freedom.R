# Degrees of freedom that follow the design (Satterthwaite 1946). A contrast between groups rests on
# the groups, however many rows they have.

# How the coefficients' `covariance` follows the variance components: its `slopes` by each one's
# logarithm, the `information` about those, and which `are_integrated`. NULL without groups.
covariance_uncertainty <- function(fit) {
  model <- fit$model
  has_groups <- any(model$term_is_grouped) || length(model$covariance$layout$known) > 0
  if (!has_groups || is.null(fit$rows) || !is.null(form_of(fit)) || !is.null(view_of(fit))) {
    return(NULL)
  }
  read <- function(part) coefficient_uncertainty(part, "covariance")
  remembered_for(fit, "covariance_uncertainty", find_covariance_uncertainty(fit, read))
}

# For any covariance that `read(fit)` gives.
find_covariance_uncertainty <- function(fit, read) {
  step <- 1e-3
  covariance <- fit$model$covariance
  free <- which(covariance$free)
  slots <- which(covariance$parameters$parameter[free] %in% c("sd", "correlation"))
  learns_noise <- is.finite(summary_freedom(fit))
  count <- length(slots) + learns_noise
  if (count == 0 || length(coefficient_names(fit)) == 0) {
    return(NULL)
  }
  working <- working_model(fit, FALSE)
  values <- matrix(covariance$values, length(covariance$values), count + 1)
  values[cbind(free[slots], seq_along(slots))] <- covariance$values[free[slots]] * exp(step)
  noise_sd <- working$noise$sd * exp(step * (learns_noise & seq_len(count + 1) == count))
  each <- lapply(conditioned_at(working, values, noise_sd), read)
  # A faint prior leaves out a variance that is best at zero, as lmerTest does.
  information <- score_of(working, free[slots], learns_noise)$information + diag(1e-4, count)
  slots <- c(slots, if (learns_noise) length(free) + 1)
  list(
    covariance = each[[count + 1]],
    slopes = lapply(each[seq_len(count)], function(own) (own - each[[count + 1]]) / step),
    information = information,
    are_integrated = is_integrated(fit) & slots %in% (mixture_of(fit)$varied %||% slots)
  )
}

# The inverse of a positive definite matrix whose diagonal spans many orders.
solve_scaled <- function(square) {
  scales <- tcrossprod(sqrt(diag(square)))
  solve(square / scales + diag(1e-12, nrow(square))) / scales
}

# From `changes`, whose rows have the slopes of a log variance and whose columns are for the
# variance components. If several rows make up one hypothesis, `add_up` joins them. It gives the
# `whole` degrees of freedom, and those of the `rest` that a mixture does not already allow for.
satterthwaite <- function(uncertainty, changes, most, add_up = identity) {
  over <- function(used) {
    if (!any(used)) {
      return(rep(Inf, length(add_up(numeric(nrow(changes))))))
    }
    own <- changes[, used, drop = FALSE]
    variances <- rowSums(
      (own %*% solve_scaled(uncertainty$information[used, used, drop = FALSE])) * own
    )
    pmax(2 / pmax(add_up(variances), 0), 1)
  }
  whole <- pmin(over(rep(TRUE, ncol(changes))), most)
  rest <- if (any(uncertainty$are_integrated)) {
    pmax(over(!uncertainty$are_integrated), whole)
  } else {
    whole
  }
  list(whole = whole, rest = rest)
}

plain_freedom <- function(fit) list(whole = summary_freedom(fit), rest = interval_freedom(fit))

# For each coefficient.
coefficient_freedom <- function(fit) {
  uncertainty <- covariance_uncertainty(fit)
  if (is.null(uncertainty)) {
    return(plain_freedom(fit))
  }
  changes <- do.call(cbind, lapply(uncertainty$slopes, diag)) / diag(uncertainty$covariance)
  satterthwaite(uncertainty, replace(changes, is.na(changes), 0), summary_freedom(fit))
}

contrast_covariance <- function(square, contrasts) {
  multiply(contrasts, multiply(square, contrasts, transpose_right = TRUE))
}

# For all the rows of `contrasts` together, whichever basis those are in.
contrast_freedom <- function(uncertainty, contrasts, most) {
  root <- span_of(semidefinite_root(contrast_covariance(uncertainty$covariance, contrasts)))
  rank <- length(root$kept)
  if (rank == 0) {
    return(list(whole = most, rest = most))
  }
  whitening <- span_coefficients(root, contrasts)
  whitened <- function(slope) c(contrast_covariance(slope, whitening))
  changes <- do.call(cbind, lapply(uncertainty$slopes, whitened))
  satterthwaite(uncertainty, changes, most, function(each) sum(each) / rank)
}

# A posterior that is integrated over its variances is already as wide as Student's t, whose
# variance is more than its squared scale. This is the one over the other.
variance_inflation <- function(freedom) exp(2 / freedom$whole - 2 / freedom$rest)
