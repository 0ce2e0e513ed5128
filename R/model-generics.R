# What the shared layers ask of a regression model. blr() and gpr() each answer all of these.

# The `mean` of a target (see predict-target.R) at some complete rows, less the offsets, and what is
# `wanted` with it: "mean" alone, "variance", "covariance", or `target$draws` "deviations".
posterior_of <- function(fit, rows, target, wanted) UseMethod("posterior_of")

# The same for the linear coefficients, but without "deviations".
coefficient_posterior <- function(fit, wanted) UseMethod("coefficient_posterior")

# The fit on other rows of the same design, with the hyperparameters held unless `relearn`.
refit_to <- function(fit, rows, relearn) UseMethod("refit_to")

# The fit given the rows `added` too. `fit$rows` already ends with them.
extend_fit <- function(fit, added) UseMethod("extend_fit")

# The `residual` and predictive `variance` of each of the fit's active `rows`, given the others.
leave_one_out <- function(fit, rows) UseMethod("leave_one_out")

# Columns term, parameter, input, estimate, error (of the logarithm) and fixed, without the noise.
hyperparameter_table <- function(fit) UseMethod("hyperparameter_table")

# Leave-one-out for a model that is linear in its weights. A row that alone determines a
# coefficient has no prediction.
by_leverage <- function(residuals, epistemic, noise) {
  left <- 1 - epistemic / noise
  left[left < 1e-10] <- NA
  list(residual = residuals / left, variance = noise / left)
}
