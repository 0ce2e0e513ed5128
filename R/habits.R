# Arguments that people bring from other fitters.

habit_advice <- c(
  REML = "`logLik()` is the evidence, which integrates over the coefficients as REML does.",
  random = "Write a random effect in the formula, as `(1 | g)`.",
  correlation = paste(
    "Write the correlation as a term: `k_matern(t, nu = 1/2, by = g)` for an AR(1) series in each",
    "group, or `k_matern(x, y)` for a map."
  ),
  ziformula = "Give it to the family, as in `family_zero_inflated(poisson(), zeros = ~x)`.",
  dispformula = "Give `noise_sd = ~x`, or the family a formula, as in `family_negbin(size = ~x)`.",
  ties = "`family_cox()` follows Efron's rule.",
  nAGQ = "Quadrature corrects small groups by default; see `?\"woodbury-integration\"`.",
  iter = paste(
    "Nothing is sampled at random. `integrate` averages over the hyperparameters, and",
    "`posterior::as_draws()` draws."
  ),
  control = "The search has no settings. `estimated()` gives a start, bounds or a prior.",
  knots = "A kernel has no knots. Give a cycle's length as `k_periodic(x, period = )`.",
  select = "A term that is not needed fades away by default.",
  contrasts = "Set them on the factor, with `contrasts()` or `C()`."
)
habit_advice[c("chains", "warmup", "cores", "seed")] <- habit_advice[["iter"]]
habit_advice[c("start", "optimizer")] <- habit_advice[["control"]]

check_fitter_dots <- function(caller, ...) {
  known <- if (...length() > 0) intersect(...names(), names(habit_advice))
  if (length(known) > 0) {
    abort("`", caller, "()` has no argument `", known[1], "`. ", habit_advice[[known[1]]])
  }
  check_dots_empty(caller, ...)
}

# A fitter's form with the expression of its `offset` argument as a term, so that it is replayed on
# new rows as any other.
with_offset <- function(form, offset) {
  if (is.null(offset)) {
    return(form)
  }
  if (!is.language(offset) || is.null(form$call$formula)) {
    abort(
      "`offset` must be an expression of the columns, such as `log(exposure)`, beside a formula."
    )
  }
  form$formula <- with_right_side(
    form$formula,
    call("+", right_side(form$formula), call("offset", offset))
  )
  form
}

# The formula less the term that with_offset() gave it.
without_offset <- function(formula, offset) {
  sum <- split_sum(right_side(formula))
  kept <- !vapply(sum$parts, identical, NA, call("offset", offset))
  with_right_side(formula, join_sum(sum$parts[kept], sum$signs[kept]))
}
