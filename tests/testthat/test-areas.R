# Areas and sparse precisions, against their dense covariances.

lattice <- function(side) as.matrix(dist(expand.grid(1:side, 1:side))) == 1

# Two pieces and an island.
pieces <- local({
  whole <- matrix(0, 35, 35)
  whole[1:25, 1:25] <- lattice(5)
  whole[26:34, 26:34] <- lattice(3)
  whole
})

dense_icar <- function(touching) {
  count <- nrow(touching)
  inverse <- solve(diag(rowSums(touching)) - touching + 1 / count) - 1 / count
  inverse / exp(mean(log(diag(inverse))))
}

icar <- local({
  whole <- diag(35)
  whole[1:25, 1:25] <- dense_icar(lattice(5))
  whole[26:34, 26:34] <- dense_icar(lattice(3))
  whole
})

area_data <- function(count = 90, seed = 1) {
  withr::local_seed(seed)
  data <- data.frame(id = sample(c(1:20, 26:35), count, TRUE), x = runif(count, 1, 2))
  effects <- c(crossprod(chol(0.7 * icar + diag(0.3, 35)), rnorm(35)))
  cbind(data, y = effects[data$id] + data$x + rnorm(count, sd = 0.5))
}
data <- area_data()
new <- data.frame(id = 35:1, x = 1.5)

graph_oracle <- function(cov, noise, by = rep(1, 90), new_by = rep(1, 35)) {
  dense_posterior(
    cov[data$id, data$id] * outer(by, by) + diag(noise^2, 90),
    data$y,
    cov[new$id, data$id] * outer(new_by, by),
    cov[new$id, new$id] * outer(new_by, new_by)
  )
}

test_that("a graph has BYM2's posterior, in pieces and at areas with no data", {
  for (spatial in c(0, 0.6, 1)) {
    cov <- 4 * (spatial * icar + diag(1 - spatial, 35))
    want <- graph_oracle(cov, 0.5)
    fit <- gpr(y ~ k_graph(id, pieces, spatial, sd = 2), data, noise_sd = 0.5)
    expect_output(print(fit), "sparse factor")
    for (own in list(fit, made_dense(fit))) {
      joint <- predict(own, new, type = "joint")
      expect_close(c(joint$mean, joint$cov, logLik(own)), want[c("mean", "cov", "evidence")], 1e-5)
      expect_close(moments(own, new)$epistemic, diag(want$cov), 1e-5)
      expect_close(c(coef(own), vcov(own)), want[c("coefficients", "vcov")], 1e-5)
    }
    expect_close(cross_validate(fit)$log_density, cross_validate(made_dense(fit))$log_density, 1e-5)
    draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new, noise = FALSE))
    expect_close(apply(draws, 1, var), diag(want$cov), 0.05)
  }
  fit <- gpr(y ~ k_graph(id, pieces, 1, sd = 2, by = x), data, noise_sd = 0.5)
  want <- graph_oracle(4 * icar, 0.5, data$x, new$x)
  expect_close(moments(fit, new)[c("mean", "epistemic")], c(want$mean, diag(want$cov)), 1e-5)
})

test_that("a graph in each group and through time is the dense product, at new ones too", {
  many <- transform(area_data(200), t = rep_len(c(1, 2, 4, 4.5, 7), 200), g = gl(2, 100))
  later <- data.frame(
    id = c(1:6, 24, 35),
    t = c(1, 3, 3, 3.5, 9, 9, 0, 4),
    g = c(1, 1, 1, 1, 3, 3, 2, 2),
    x = 1:8
  )
  formulas <- c(
    y ~ k_graph(id, pieces, by = g),
    y ~ k_graph(id, pieces, by = g) * k_matern(t, nu = 1 / 2),
    y ~ k_graph(id, pieces, 1) * k_matern(t, nu = 1 / 2, by = x)
  )
  for (formula in formulas) {
    fit <- gpr(formula, many, integrate = FALSE)
    free <- which(fit$model$covariance$free)
    fit$model$covariance$values[free] <- seq(0.7, 3, length.out = length(free))
    fit$model$method <- new_method("terms", has_groups = TRUE, has_splines = FALSE, nodes = 0)
    fit <- seal_fit(condition_on_rows(fit, fit$rows))
    answers <- function(fit) {
      suppressWarnings(list(
        score_of(fit, free)[c("value", "gradient", "information")],
        moments(fit, later),
        predict(fit, later, type = "joint")$cov
      ))
    }
    Map(expect_close, answers(fit), answers(made_dense(fit)), 1e-5)
  }
})

test_that("the search ends at the dense evidence's maximum", {
  evidence <- function(at) {
    graph_oracle(
      exp(2 * at[1]) * (plogis(at[2]) * icar + diag(plogis(-at[2]), 35)),
      exp(at[3])
    )$evidence
  }
  best <- optim(c(0, 0, 0), evidence, control = list(fnscale = -1, reltol = 1e-12))
  fit <- gpr(y ~ k_graph(id, pieces), data, integrate = FALSE)
  expect_close(logLik(fit), best$value, 1e-5)
  want <- c(exp(best$par[1]), plogis(best$par[2]), exp(best$par[3]))
  expect_close(hyperparameters(fit)$estimate, want, 0.01)
  steered <- gpr(
    y ~ k_graph(id, pieces, estimated(prior = function(x) dbeta(x, 80, 20, log = TRUE))),
    data
  )
  expect_close(hyperparameters(steered)$estimate[2], 0.8, 0.05)
})

test_that("a graph adds to other terms under other families, as its dense covariance does", {
  many <- transform(area_data(1500), g = gl(15, 1, 1500))
  many$count <- withr::with_seed(
    1,
    rpois(1500, exp(many$y / 2 - sinpi(2 * many$x))) * rbinom(1500, 1, 0.8)
  )
  cov <- `dimnames<-`(0.7 * icar + diag(0.3, 35), list(1:35, 1:35))
  for (family in list(poisson(), family_zero_inflated(poisson()))) {
    link <- function(formula) {
      fit <- gpr(formula, many, family = family, integrate = FALSE)
      at <- predict(fit, cbind(new, g = 1), type = "link", se.fit = TRUE)
      list(mean = at$fit, epistemic = at$se.fit^2)
    }
    want <- link(count ~ k_known(id, cov) + k_matern(x) + (1 | g))
    expect_near(link(count ~ k_graph(id, pieces, 0.7) + k_matern(x) + (1 | g)), want, 0.1)
  }
})

test_that("every form of neighbours, and of ids, gives the same map", {
  skip_if_not_installed("Matrix")
  fitted_by <- function(neighbours, ids = data$id) {
    fitted(gpr(y ~ k_graph(id, neighbours, 0.5, 1), transform(data, id = ids), noise_sd = 1))
  }
  want <- fitted_by(pieces)
  listed <- lapply(1:35, function(k) which(pieces[k, ] == 1))
  nb <- structure(replace(listed, 35, 0L), class = "nb", region.id = as.character(1:35))
  names <- paste("area", 35:1)
  for (own in list(listed, nb, Matrix::Matrix(pieces, sparse = TRUE), pieces > 0)) {
    expect_close(fitted_by(own), want)
    expect_close(fitted_by(own, factor(names[data$id], names)), want)
  }
  named <- setNames(lapply(listed, function(own) names[own]), names)
  turned <- `dimnames<-`(pieces, list(names, names))[35:1, c(2:35, 1)]
  for (own in list(named, rev(named), turned)) {
    expect_close(fitted_by(own, factor(names[data$id])), want, 1e-6)
  }
  # Names win over positions.
  expect_close(fitted_by(setNames(listed, 35:1), 36 - data$id), want)
  fit <- gpr(y ~ k_graph(id, listed), data)
  expect_close(fitted(gpr(formula(fit), data)), fitted(fit))
})

test_that("polygons are their own ids and neighbours, and are drawn", {
  skip_if_not_installed("sf")
  map <- sf::st_sf(
    y = sin(1:16),
    geometry = sf::st_make_grid(sf::st_bbox(c(xmin = 0, ymin = 0, xmax = 4, ymax = 4)), n = 4)
  )
  map$y[6] <- NA
  fit <- gpr(y ~ k_graph(geometry, sd = 1), map, noise_sd = 0.5, na.action = na.omit)
  queen <- as.matrix(dist(expand.grid(1:4, 1:4), "maximum")) == 1
  plain <- data.frame(y = map$y, id = 1:16)
  want <- gpr(y ~ k_graph(id, queen, sd = 1), plain, noise_sd = 0.5, na.action = na.omit)
  expect_close(predict(fit, map[16:1, ]), predict(want, plain[16:1, ]), 1e-5)
  withr::local_pdf(NULL)
  expect_close(plot(fit)$mean, predict(want, plain), 1e-5)
  expect_refusal(predict(fit, sf::st_buffer(map[2, ], 1)), "polygons that were fitted")
})

test_that("a sparse precision is its inverse as a covariance", {
  skip_if_not_installed("Matrix")
  # Each has half of each of two parents, so the diagonal does not dominate.
  root <- diag(35)
  root[cbind(rep(3:35, 2), c(3:35 %/% 2, 3:35 - 1))] <- -0.5
  precision <- crossprod(`colnames<-`(root, 1:35))
  fit <- gpr(
    y ~ k_known(id, precision = Matrix::Matrix(precision, sparse = TRUE)),
    data,
    integrate = FALSE
  )
  want <- gpr(y ~ k_known(id, solve(precision)), data, integrate = FALSE)
  expect_close(c(moments(fit, new), logLik(fit)), c(moments(want, new), logLik(want)), 1e-3)
  expect_close(fitted(gpr(formula(fit), data, integrate = FALSE)), fitted(fit))
  expect_refusal(k_known(id, precision = replace(precision, cbind(9, 9), 0.01)), "definite.*\"9\"")
  singular <- `dimnames<-`(diag(rowSums(lattice(3))) - lattice(3), list(1:9, 1:9))
  expect_refusal(k_known(id, precision = singular), "positive definite.*k_graph")
  expect_refusal(k_known(id, precision = unname(precision)), "dimnames")
})

test_that("a graph that cannot be used names the offender", {
  expect_refusal(k_graph(id, replace(pieces, cbind(3, 9), 1)), "symmetric.*\"3\".*\"9\"")
  expect_refusal(k_graph(id, list(a = "b", b = "z")), "\"b\" has \"z\"")
  expect_refusal(k_graph(id, -pieces), "not negative")
  expect_refusal(k_graph(id, pieces, spatial = 2), "from 0 to 1")
  expect_refusal(gpr(y ~ k_graph(id + 1, pieces), data), "from 1 to 35, but has \"36\"")
  expect_refusal(
    gpr(y ~ k_graph(id, list(a = 2, b = 1)), data),
    "`neighbours` must have every level"
  )
  expect_refusal(gpr(y ~ k_graph(id), data), "must have `neighbours`")
  expect_refusal(predict(gpr(y ~ k_graph(id, pieces), data), data.frame(id = 40)), "lacks \"40\"")
})
