# Saves small fits of every model and method by the installed package, with their answers, under its
# format version. A file that has been released is never replaced.
# Usage: Rscript tools/save-fixtures.R [SUFFIX]
library(woodbury)
source("tests/testthat/helper-saved-fits.R")
data <- transform(mtcars[c("mpg", "wt", "hp", "cyl", "carb")], cyl = factor(cyl))
formula <- mpg ~ cyl + k_rbf(log(hp), name = "power") + k_matern(wt, by = cyl)
pieces <- data_chunks(split(data, data$cyl))
numbers <- data[c("mpg", "wt", "hp")]
fits <- list(
  primal = blr(mpg ~ poly(wt, 2) + hp + cyl, data),
  dual = blr(mpg ~ wt + hp + cyl, data, solver = "dual", weights = carb),
  matrix = blr(as.matrix(data[2:3]), data$mpg, intercept = FALSE),
  given = blr(mpg ~ wt + hp, data, prior_normal(mean = c(-3, 0), cov = diag(2) + 1), ~wt),
  flat = blr(mpg ~ ., data, prior = prior_flat()),
  ard = blr(mpg ~ ., data, prior = prior_ard()),
  chunks = blr(mpg ~ ., pieces),
  exact = gpr(formula, data, noise_sd = ~wt),
  no_mean = gpr(mpg ~ 0 + k_rq(wt) + k_linear(hp) + offset(carb), data),
  vecchia = gpr(formula, data, method = vecchia(8)),
  inducing = gpr(formula, data, method = inducing(10)),
  inducing_chunks = gpr(mpg ~ hp + k_rbf(wt), pieces, method = inducing(data[1:6, ])),
  ppca = ppca(~ . - cyl, data, ndim = 1, scale. = TRUE),
  gaps = ppca(replace(as.matrix(numbers), c(3, 40), NA), 1),
  dual_ppca = dual_ppca(numbers, 1),
  gplvm = gplvm(numbers, 1, scale. = TRUE),
  sparse_gplvm = gplvm(numbers, 1, scale. = TRUE, method = inducing(8))
)
version <- fits[[1]]$format_version
if (version > 1) {
  fits$counts <- gpr(carb ~ hp, data, family = poisson())
  fits$groups <- gpr(mpg ~ wt + (wt | cyl) + (1 | carb), data)
  fits$linear_counts <- blr(carb ~ hp + wt, data, family = poisson())
  fits$binary <- gpr(mpg > 20 ~ hp, data, family = binomial("probit"))
  fits$ordered <- blr(ordered(cyl) ~ wt, data, prior_flat(), family = family_ordinal())
  fits$classes <- blr(cyl ~ wt, data, family = family_categorical())
  fits$wide_counts <- blr(round(hp) ~ wt, data, family = family_negbin())
  fits$outliers <- gpr(mpg ~ wt, data, family = family_student())
  kin <- matrix(0.5, 3, 3, dimnames = rep(list(c(4, 6, 8)), 2)) + diag(3)
  fits$given_kernels <- gpr(
    mpg ~ k_known(cyl, kin) + k_change(wt, k_matern(wt, nu = 2), k_rbf(wt, hp, rotate = TRUE)),
    data,
    integrate = FALSE
  )
  fits$apart <- blr(cbind(mpg, carb) ~ wt + hp, data)
  fits$kronecker <- gpr(cbind(mpg, carb) ~ wt + hp, data, integrate = FALSE)
  fits$stacked <- gpr(cbind(mpg, few = ifelse(wt > 4, NA, carb)) ~ k_rbf(hp) + (1 | cyl), data)
  fits$axes <- gpr(sin(outer(mpg, 1:13 / 50)) ~ wt, data, integrate = FALSE)
  fits$dual_gaps <- dual_ppca(replace(as.matrix(numbers), c(3, 40), NA), 1)
  fits$bayes <- gplvm(numbers, 2, k_rbf(), inducing(8, TRUE), "bayes", scale. = TRUE)
  fits$positive <- blr(mpg ~ wt, data, family = Gamma("log"))
  fits$shares <- blr(I(mpg / 40) ~ wt, data, family = family_beta())
  fits$censored <- blr(survival::Surv(mpg, carb < 4) ~ wt, data)
  set.seed(1)
  many <- data.frame(wt = round(runif(4200, 1, 5), 2), hp = round(runif(4200, 50, 330)))
  many$cyl <- factor(rep_len(c(4, 6, 8), 4200))
  many$mpg <- round(sin(many$wt) + many$hp / 99 + sin(9 * many$wt + many$hp / 9) + rnorm(4200), 1)
  some <- many[1:520, ]
  fits$series <- gpr(mpg ~ hp + k_matern(wt), some)
  fits$blocks <- gpr(mpg ~ k_rbf(wt, hp, by = cyl), some)
  fits$spline <- gpr(mpg ~ k_rbf(wt) + k_rbf(hp), many)
  fits$field <- gpr(mpg ~ k_matern(wt, hp, nu = 1 / 2) + (1 | cyl), many)
  fits$nodes <- gpr(mpg ~ k_matern(wt, hp, nu = 1 / 2, sd = 0.5, lengthscale = c(1, 70)), many)
  print(vapply(tail(fits, 5), function(fit) format(fit$model$method), ""))
}
if (version > 2) {
  data$t <- as.POSIXct("2021-03-26", "Europe/Berlin") + 11000 * 1:32
  points <- sf::st_as_sf(data, coords = c("wt", "carb", "hp"), remove = FALSE)
  data$geometry <- points$geometry
  fits$varying <- gpr(mpg ~ k_matern(wt, by = hp), data)
  fits$contrasts <- gpr(mpg ~ (ordered(cyl) | carb), data, integrate = FALSE)
  fits$clock <- gpr(mpg ~ k_periodic(t, period = "day") + k_rbf(t), data, integrate = FALSE)
  fits$terms <- gpr(mpg ~ k_rbf(wt, by = cyl) + k_periodic(hp, period = 57) + (1 | cyl), some)
  fits$aliased <- blr(mpg ~ cyl * I(carb > 2), data, prior_flat())
  fits$anchored <- blr(I(0 * carb) ~ wt, data, family = poisson())
  fits$sf_heights <- gpr(mpg ~ k_matern(geometry), points, integrate = FALSE)
  fits$sf_areas <- gpr(
    mpg ~ wt + hp,
    sf::st_buffer(sf::st_zm(points), 0.1, 1)[!duplicated(data$wt), ],
    integrate = FALSE
  )
}
if (version > 3) {
  fits$shrunk <- blr(mpg ~ wt + hp + (1 | cyl), data, prior_ard())
  many$rough <- round(many$mpg + cumsum(rnorm(300, 0, 0.5))[many$hp - 49], 1)
  fits$chains <- gpr(
    mpg ~ k_matern(hp, nu = 1 / 2, by = cyl) + k_matern(wt, nu = 1 / 2),
    transform(many, mpg = rough)[1:1800, ]
  )
  print(format(fits$chains$model$method))
  # These are large, and laid out as in format 3 or as the chains are.
  fits[c("series", "blocks", "spline", "field", "terms", "nodes")] <- NULL
}
if (version > 4) {
  data$time <- survival::Surv(data$mpg, data$carb < 6)
  fits$inflated <- gpr(I(carb - 1) ~ hp, data, family = family_zero_inflated(poisson(), ~wt))
  fits$hurdle <- blr(I(carb - 1) ~ hp, data, prior_flat(), family = family_hurdle(poisson()))
  fits$sizes <- blr(round(hp) ~ wt, data, family = family_negbin(~wt))
  fits$amounts <- blr(I((carb - 1) * wt) ~ hp, data, family = family_tweedie())
  fits$trials <- blr(cbind(carb, 9 - carb) ~ wt, data, family = family_betabinomial())
  fits$linked <- blr(mpg ~ wt, data, family = Gamma())
  fits$cox <- gpr(time ~ k_rbf(wt) + strata(cyl), data, family = family_cox())
  fits$weibull <- blr(time ~ wt, data, family = family_weibull())
  line <- list(`4` = "6", `6` = c("4", "8"), `8` = "6")
  fits$areas <- gpr(carb ~ wt + k_graph(cyl, line), data, family = poisson())
  fits$tree <- gpr(mpg ~ k_known(cyl, precision = solve(kin)) + k_rbf(wt), data)
  sites <- transform(many[1:700, ], hp = 40 * (hp %/% 40), wt = round(wt, 1))
  fits$panel <- gpr(mpg ~ k_rbf(hp, by = cyl) * k_matern(wt, nu = 1 / 2), sites, method = "exact")
  print(format(fits$panel$model$method))
  sites <- transform(many[1:1000, ], hp = 10 * (hp %/% 10), carb = rpois(1000, exp(sin(hp / 9))))
  fits$stations <- gpr(
    carb ~ k_rbf(cyl) * k_matern(hp, nu = 1 / 2) + k_rbf(wt),
    sites,
    family = poisson(),
    integrate = FALSE
  )
  print(format(fits$stations$model$method))
  # These are laid out as in format 4.
  fits[c("chains", "axes", "sf_heights", "sf_areas")] <- NULL
}
if (version > 4) {
  fits$power <- gpr(mpg ~ wt, data, family = family_box_cox())
  fits$noise <- gpr(mpg ~ wt, data, noise_sd = ~ hp + (1 | cyl))
  fits$scale <- blr(mpg ~ wt, data, noise_sd = ~hp, family = family_student())
  fits$censored_noise <- blr(time ~ wt, data, noise_sd = ~hp, family = gaussian())
  fits$factors <- ppca(~ mpg + wt + hp + carb, data, 1, noise = "each")
  fits$table <- ppca(data[1:5], 1, family = list(carb = poisson()))
  fits$table_map <- gplvm(data[1:5], 1, family = "auto")
  fits$sparse <- ppca(Matrix::Matrix(as.matrix(numbers), sparse = TRUE), 1)
}
# A further file of one version has only the fits that the others lack.
for (path in dir("tests/testthat/fixtures", sprintf("^format-%d", version), full.names = TRUE)) {
  fits[names(readRDS(path)$fits)] <- NULL
}
new <- transform(data[1:4, ], wt = wt + 0.1, y = mpg)
suffix <- paste(commandArgs(TRUE), collapse = "")
path <- sprintf("tests/testthat/fixtures/format-%d%s.rds", version, suffix)
stopifnot(!file.exists(path))
predictions <- lapply(fits, predict, new, se.fit = TRUE)
evidence <- vapply(fits, logLik, 0)
regressions <- Filter(function(fit) inherits(fit, c("woodbury_blr", "woodbury_gpr")), fits)
answers <- lapply(regressions, saved_answers, new)
saveRDS(mget(c("fits", "new", "predictions", "evidence", "answers")), path, compress = "xz")
