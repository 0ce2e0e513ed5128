
test_that("a prior on a hyperparameter is refused, since none is integrated over", {
  doubted <- estimated(prior = c(0.5, 2))
  expect_error(gplvm(iris[1:30, 1:4], kernel = k_rbf(sd = doubted)), "must have no `prior`")
  expect_error(gplvm(iris[1:30, 1:4], noise_sd = doubted), "must have no `prior`")
})
