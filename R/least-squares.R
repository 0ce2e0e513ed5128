# Least squares as qr() does it, but in the core, where it is blocked and can be interrupted.

# As in lm(), a column is set aside if those before it leave under `tolerance` of its length. The
# result has those that are `kept`, orthonormal `axes` for them, and the columns' `weights` in each.
span_of <- function(columns, tolerance = 1e-7) {
  core(core_span, as_double_matrix(columns), tolerance)
}

as_double_matrix <- function(values) `storage.mode<-`(as.matrix(values), "double")

# A row for each column, which is 0 for one that was set aside.
span_coefficients <- function(span, values) {
  multiply(span$weights, multiply(span$axes, as_double_matrix(values), TRUE))
}

span_residuals <- function(span, values) {
  values - c(multiply(span$axes, multiply(span$axes, as_double_matrix(values), TRUE)))
}
