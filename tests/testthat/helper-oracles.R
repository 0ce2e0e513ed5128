# Dense plain-R versions of the formulas, which share no code with the package.

scaled_squares <- function(x, z, lengthscale) {
  x <- as.matrix(x)
  z <- as.matrix(z)
  lengthscale <- rep_len(lengthscale, ncol(x))
  Reduce(`+`, lapply(seq_len(ncol(x)), function(j) (outer(x[, j], z[, j], `-`) / lengthscale[j])^2))
}

dense_rbf <- function(x, z, sd, lengthscale) sd^2 * exp(-scaled_squares(x, z, lengthscale) / 2)

dense_matern <- function(x, z, sd, lengthscale, nu = 2.5) {
  t <- sqrt(2 * nu * scaled_squares(x, z, lengthscale))
  sd^2 * exp(-t) * (1 + (nu > 1) * t + (nu > 2) * t^2 / 3)
}

dense_periodic <- function(x, z, sd, lengthscale, period) {
  sd^2 * exp(-2 * sin(pi * outer(x, z, `-`) / period)^2 / lengthscale^2)
}

# The posterior of linear functionals with prior covariance `prior`, covariance `cross` with the
# data, and flat-prior columns `new_flat`.
dense_posterior <- function(
  covariance,
  y,
  cross,
  prior,
  flat = matrix(1, length(y)),
  new_flat = matrix(1, nrow(cross))
) {
  inverse <- solve(covariance)
  information <- t(flat) %*% inverse %*% flat
  coefficients <- solve(information, t(flat) %*% inverse %*% y)
  residuals <- y - flat %*% coefficients
  unmatched <- new_flat - cross %*% inverse %*% flat
  determinants <- determinant(covariance)$modulus + determinant(information)$modulus
  list(
    mean = c(new_flat %*% coefficients + cross %*% inverse %*% residuals),
    cov = unname(
      prior - cross %*% inverse %*% t(cross) + unmatched %*% solve(information, t(unmatched))
    ),
    coefficients = c(coefficients),
    vcov = unname(solve(information)),
    evidence = -c(
      (length(y) - ncol(flat)) * log(2 * pi) + determinants + t(residuals) %*% inverse %*% residuals
    ) /
      2
  )
}

dense_log_density <- function(x, covariance) {
  -c(determinant(2 * pi * covariance)$modulus + sum(x * solve(covariance, x))) / 2
}

finite_differences <- function(value_at, at, step = 1e-5) {
  vapply(
    seq_along(at),
    function(k) {
      (value_at(replace(at, k, at[k] + step)) - value_at(replace(at, k, at[k] - step))) / (2 * step)
    },
    0
  )
}
