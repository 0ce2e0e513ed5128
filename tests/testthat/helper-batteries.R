# The cases that the shared batteries run over, and the expectations that they use.

expect_close <- function(got, want, tolerance = 1e-8) {
  testthat::expect_equal(as.numeric(unlist(got)), as.numeric(unlist(want)), tolerance = tolerance)
}

expect_refusal <- function(code, pattern) {
  testthat::expect_error(code, pattern, class = "woodbury_error")
}

expect_report <- function(code, pattern) {
  testthat::expect_warning(code, pattern, class = "woodbury_warning")
}

# Runs a test on each instruction set.
test_each_path <- function(description, code) {
  code <- substitute(code)
  for (vectorise in list(TRUE, "AVX2", FALSE)) {
    label <- paste0(description, " (vectorise = ", vectorise, ")")
    withr::with_options(
      list(woodbury.vectorise = vectorise),
      eval(call("test_that", label, code), parent.frame())
    )
  }
}

local_marginaleffects <- function(frame = parent.frame()) {
  testthat::skip_on_cran()
  testthat::skip_if_not_installed("marginaleffects")
  # Its version 1.0.0 needs this operator, which R has from 4.4.
  if (getRversion() < "4.4") {
    operator <- list2env(list(`%||%` = `%||%`))
    withr::local_environment(operator, name = "or", warn.conflicts = FALSE, .local_envir = frame)
  }
}

moments <- function(fit, newdata, ...) predict(fit, newdata, type = "moments", ...)

example_data <- function(count = 60, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(
    a = runif(count, 0, 4),
    b = rnorm(count),
    g = factor(rep_len(c("p", "q", "r"), count)),
    w = runif(count, 0.5, 2)
  )
  data$y <- sin(2 * data$a) + 0.5 * data$b + 0.4 * (data$g == "q") + rnorm(count, sd = 0.2)
  data
}

latent_data <- function(count = 40, width = 6, seed = 1, missing = 0) {
  withr::local_seed(seed)
  values <- matrix(rnorm(2 * count), count) %*%
    matrix(rnorm(2 * width), 2) +
    rnorm(count * width, 3, 0.3)
  colnames(values) <- paste0("v", seq_len(width))
  replace(values, sample(length(values), missing * length(values)), NA)
}

# A fitter with some arguments filled in, whose call is still one that update() can read.
preset <- function(fitter, ...) {
  arguments <- list(...)
  function(...) {
    given <- as.list(match.call())[-1]
    eval(
      as.call(c(as.name(fitter), given, arguments[!names(arguments) %in% names(given)])),
      parent.frame()
    )
  }
}

regressions <- list(
  `blr, primal` = preset("blr"),
  `blr, dual` = preset("blr", solver = "dual"),
  `blr, flat` = preset("blr", prior = prior_flat()),
  `blr, ARD` = preset("blr", prior = prior_ard()),
  `gpr, exact` = preset("gpr"),
  `gpr, plugged in` = preset("gpr", integrate = FALSE),
  `gpr, Vecchia` = preset("gpr", method = vecchia(15)),
  `gpr, inducing` = preset("gpr", method = inducing(40))
)

latent_models <- list(
  ppca = preset("ppca"),
  dual_ppca = preset("dual_ppca"),
  gplvm = preset("gplvm"),
  `gplvm, inducing` = preset("gplvm", method = inducing(15))
)

# Each method where it equals the exact model.
limits <- function(data) {
  list(exact = "exact", vecchia = vecchia(nrow(data)), inducing = inducing(data))
}

kinship <- matrix(c(2, 1, 0, 1, 1, 0.5, 0, 0.5, 1), 3, dimnames = rep(list(c("r", "p", "q")), 2))

kernels <- list(
  k_rbf = k_rbf(a, b),
  k_matern = k_matern(a, b, g),
  k_matern = k_matern(a, b, nu = 3 / 2, ard = FALSE),
  k_matern = k_matern(a, nu = 1 / 2),
  k_rq = k_rq(a, b),
  k_periodic = k_periodic(a, b),
  k_linear = k_linear(a, b, g),
  k_group = k_group(g),
  k_constant = k_constant(),
  k_matern = k_matern(a, b, nu = NULL),
  k_rbf = k_rbf(a, b, w, rotate = TRUE),
  k_custom = k_custom(a, b, correlation = function(r) 1 / (1 + r^2), rotate = TRUE, by = g),
  k_known = k_known(g, kinship) * k_matern(a, nu = 0.8),
  k_graph = k_graph(g, list(p = "q", q = c("p", "r"), r = "q")) * k_matern(a),
  k_change = k_change(a, k_rbf(b) + k_linear(a), k_matern(a), by = g),
  sum = k_rbf(a, by = g) + k_linear(b),
  product = (k_rq(a) + k_linear(b)) * k_periodic(a)
)

random_kernel <- function(depth) {
  if (depth == 0) {
    return(kernels[[sample(9, 1)]])
  }
  sample(c(`+`, `*`), 1)[[1]](random_kernel(depth - 1), random_kernel(sample(depth, 1) - 1))
}

# The search's objective by each method, as a function of the kernel's log parameters, the log noise
# SD and one coefficient of a changing noise; and a random point `at`.
objectives_for <- function(kernel, data) {
  request <- gpr_request(y ~ b, data, kernel + k_rbf("b", sd = 0.1, lengthscale = 1), TRUE, NULL)
  made <- make_design(request, data, list(weights = data$w))
  layout <- input_layout(request$kernel, made$design)
  inputs <- kernel_inputs(list(layout = layout), made$rows)
  covariance <- compile_kernel(request$kernel, layout, inputs)
  rows <- core_rows(made$design, made$rows, covariance)
  rows$columns$blocks <- list(data$w)
  rows$basis <- cbind(data$b)
  basis <- list(intercept = TRUE, kept = 1L, origin = 0, scale = 1, prior_mean = 0)
  model <- list(
    covariance = covariance,
    basis = c(basis, response_origin = 0, log_volume = 0),
    likelihood = list(name = "gaussian")
  )
  points <- inputs[seq_len(min(7, nrow(data))), , drop = FALSE]
  methods <- list(
    exact = list(name = "exact"),
    vecchia = list(name = "vecchia", neighbours = 6, nearest = 6),
    inducing = list(name = "inducing", locations = points)
  )
  # A change starts in the middle of its column.
  middle <- 5 * (covariance$parameters$parameter[covariance$free] == "at")
  list(
    at = c(rnorm(length(middle), middle, 0.2), -0.7, 0.2),
    by_method = lapply(methods, function(method) {
      function(at) core(core_assess, c(model, list(method = method, at = at)), rows, "score")
    })
  )
}

expect_right_gradients <- function(kernel, data) {
  found <- objectives_for(kernel, data)
  for (objective in found$by_method) {
    score <- objective(found$at)
    expect_close(
      score$gradient,
      finite_differences(function(at) objective(at)$value, found$at),
      1e-4
    )
    testthat::expect_gt(min(eigen(score$information, TRUE)$values), -1e-6 * max(score$information))
  }
}

# For each family: a response `drawn` given its function, and the `density` and `cumulative`
# probability of one, from R's own distributions, at the `parameters` that `drawn` has.
family_cases <- list(
  binomial = list(
    family = binomial(),
    drawn = function(f) rbinom(length(f), 1, plogis(f)),
    density = function(y, f) plogis((2 * y - 1) * f),
    cumulative = function(y, f) pbinom(y, 1, plogis(f))
  ),
  probit = list(
    family = binomial("probit"),
    drawn = function(f) rbinom(length(f), 1, pnorm(f)),
    density = function(y, f) pnorm((2 * y - 1) * f),
    cumulative = function(y, f) pbinom(y, 1, pnorm(f))
  ),
  poisson = list(
    family = poisson(),
    drawn = function(f) rpois(length(f), exp(f)),
    density = function(y, f) dpois(y, exp(f)),
    cumulative = function(y, f) ppois(y, exp(f))
  ),
  negbin = list(
    family = family_negbin(),
    parameters = 2,
    drawn = function(f) rnbinom(length(f), 2, mu = exp(f)),
    density = function(y, f) dnbinom(y, 2, mu = exp(f)),
    cumulative = function(y, f) pnbinom(y, 2, mu = exp(f))
  ),
  gamma = list(
    family = Gamma("log"),
    parameters = 4,
    drawn = function(f) rgamma(length(f), 4, 4 / exp(f)),
    density = function(y, f) dgamma(y, 4, 4 / exp(f)),
    cumulative = function(y, f) pgamma(y, 4, 4 / exp(f))
  ),
  beta = list(
    family = family_beta(),
    parameters = 20,
    drawn = function(f) rbeta(length(f), 20 * plogis(f), 20 * plogis(-f)),
    density = function(y, f) dbeta(y, 20 * plogis(f), 20 * plogis(-f)),
    cumulative = function(y, f) pbeta(y, 20 * plogis(f), 20 * plogis(-f))
  ),
  binomial_cloglog = list(
    family = binomial("cloglog"),
    drawn = function(f) rbinom(length(f), 1, -expm1(-exp(f))),
    density = function(y, f) dbinom(y, 1, -expm1(-exp(f))),
    cumulative = function(y, f) pbinom(y, 1, -expm1(-exp(f)))
  ),
  weibull = list(
    family = family_weibull(),
    parameters = 2,
    drawn = function(f) rweibull(length(f), 2, exp(f)),
    density = function(y, f) dweibull(y, 2, exp(f)),
    cumulative = function(y, f) pweibull(y, 2, exp(f))
  ),
  student = list(
    family = family_student(),
    parameters = 0.3,
    drawn = function(f) f + 0.3 * rt(length(f), 4),
    density = function(y, f) dt((y - f) / 0.3, 4) / 0.3,
    cumulative = function(y, f) pt((y - f) / 0.3, 4)
  ),
  ordinal = list(
    family = family_ordinal(),
    parameters = c(1, 1),
    drawn = function(f) {
      cut(f + rlogis(length(f)), c(-Inf, -1:1, Inf), letters[1:4], ordered_result = TRUE)
    },
    density = function(y, f) plogis(c(-1:1, Inf)[y] - f) - plogis(c(-Inf, -1:1)[y] - f),
    cumulative = function(y, f) plogis(c(-1:1, Inf)[y] - f)
  ),
  censored = list(
    family = gaussian(),
    parameters = 0.3,
    drawn = function(f) {
      y <- rnorm(length(f), f, 0.3)
      survival::Surv(pmax(y, -0.3), y > -0.3, type = "left")
    }
  ),
  categorical = list(
    family = family_categorical(),
    drawn = function(f) factor(letters[max.col(outer(f, -1:1) - log(rexp(3 * length(f))))])
  )
)

family_data <- function(case, count = 120, seed = 1, curve = function(x) sin(2 * x)) {
  withr::local_seed(seed)
  data <- data.frame(x = runif(count, 0, 4), b = rnorm(count), g = factor(rep_len(1:8, count)))
  data$f <- curve(data$x) + 0.5 * data$b
  data$y <- case$drawn(data$f)
  data
}

# The same fit by the dense solver, at the same hyperparameters.
made_dense <- function(fit) {
  fit$model$method <- new_method("exact")
  seal_fit(condition_on_rows(fit, active_rows(fit$rows)))
}

# Means in posterior SDs, and the log ratio of the SDs.
expect_near <- function(got, want, limit) {
  expect_lt(sqrt(mean((got$mean - want$mean)^2 / want$epistemic)), limit)
  expect_lt(max(abs(log(got$epistemic / want$epistemic))) / 2, limit)
}
