# Terms that mean something else in other packages' formulas, and would pass for covariates here.

special_advice <- c(
  strata = "Strata need `family_cox()`, and a term of their own.",
  cluster = "Errors by cluster are not built. For a random effect, write `(1 | g)`.",
  frailty = "For a random effect, write `(1 | g)`.",
  Error = "For an error stratum, write `(1 | g)`.",
  tt = "Covariates that change with time are not built.",
  pspline = "For a smooth term, write `k_matern(x)` in `gpr()`.",
  lo = "For a smooth term, write `k_matern(x)` in `gpr()`.",
  ridge = "For a ridge penalty, use `prior_normal()` in `blr()`, or `k_linear(x)` in `gpr()`."
)

smooth_names <- c("s", "te", "ti", "t2")
special_advice[smooth_names] <- "A smooth must be added as a term of its own, in `gpr()`."

# glmmTMB's structures, inside which a bar would be read as "or".
covariance_structures <- c("ar1", "cs", "diag", "exp", "gau", "mat", "ou", "rr", "toep", "us")

function_called <- function(call, env) {
  quietly(
    if (is.name(call[[1]])) get(call_name(call), env, mode = "function") else eval(call[[1]], env)
  )
}

is_users_own <- function(call, env) {
  fun <- function_called(call, env)
  is.function(fun) && !is.primitive(fun) && !isNamespace(environment(fun))
}

check_not_special <- function(call, env) {
  name <- sub("^frailty[.].*", "frailty", call_name(call))
  advice <- if (is_users_own(call, env)) {
    NULL
  } else if (name %in% covariance_structures && length(call) > 1 && is_bar(call[[2]])) {
    "Write a group term as `(x | g)`, and a series by group as `k_matern(t, nu = 1/2, by = g)`."
  } else if (identical(function_called(call, env), stats::lag)) {
    "`stats::lag()` moves a series' times, and not its values. Make the lag a column of the data."
  } else if (name == "offset" && !is.name(call[[1]])) {
    "A formula knows an offset only as `offset()`, without its package."
  } else if (name %in% names(special_advice)) {
    special_advice[[name]]
  }
  if (!is.null(advice)) {
    abort("`", label_of(call), "` would be fitted as an ordinary column. ", advice)
  }
}
