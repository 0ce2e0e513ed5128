step_from <- function(gradient, information, radius = 1e3, low = -1e3, high = 1e3, secants = NULL) {
  score <- list(gradient = gradient, information = information)
  core(core_trust_step, score, secants, radius, low + 0 * gradient, high + 0 * gradient)
}

test_that("a step is Newton's, or is damped to fit the radius", {
  set.seed(1)
  for (size in c(1, 2, 9)) {
    gradient <- rnorm(size)
    information <- crossprod(matrix(rnorm(size * 12), 12))
    curvature <- information + diag(0.2 * abs(gradient), size)
    newton <- solve(curvature, gradient)
    expect_close(unlist(step_from(gradient, information)), c(newton, sum(gradient * newton) / 2))
    radius <- sqrt(sum(newton^2)) / 5
    step <- step_from(gradient, information, radius)$step
    expect_close(sqrt(sum(step^2)) / radius, 1, 0.051)
    # At the best point on a sphere, the model's gradient points straight out.
    outward <- c(gradient - curvature %*% step) / step
    expect_close(outward, rep(abs(outward[1]), size), 1e-6)
  }
})

test_that("a step stops at a wall, and the other coordinates make up for it", {
  gradient <- c(5, 5, -5)
  curvature <- matrix(c(3, 1, 0, 1, 3, 0, 0, 0, 3), 3)
  found <- step_from(gradient, curvature - diag(3), low = c(-9, -9, 0), high = c(0.5, 9, 9))
  expect_close(found$step, c(0.5, 1.5, 0))
})

test_that("a secant replaces the curvature along its step", {
  step <- c(0.3, -0.1)
  fall <- c(2, 0.5)
  expect_close(step_from(fall, diag(c(4, 7)), secants = cbind(c(step, fall)))$step, step)
  expect_refusal(step_from(fall, diag(3)), "agree in size")
})

test_that("the search finds a bounded maximum, and backs off from unusable scores", {
  objective <- function(at) {
    list(
      value = sum(c(3, 20) * at - exp(at)),
      gradient = c(3, 20) - exp(at),
      information = diag(if (at[1] > 1.3) NaN else exp(at), 2)
    )
  }
  found <- maximise_newton(objective, c(-0.5, 0), c(-5, -5), c(5, 2), 1e-12)
  expect_true(found$converged)
  expect_close(found$at, c(log(3), 2), 1e-5)
  expect_equal(maximise_newton(objective, c(2, 0), c(-5, -5), c(5, 2), 1e-12)$value, -Inf)
})

test_that("standard errors invert the information, and are huge where there is none", {
  set.seed(1)
  information <- crossprod(matrix(rnorm(40), 10) %*% diag(10^(-2:1)))
  expect_close(standard_errors(information), sqrt(diag(solve(information))))
  errors <- standard_errors(diag(c(4, 0)))
  expect_close(errors[1], 0.5)
  expect_gt(errors[2], 1e5)
})
