# Weights that count rows give the answers of the same data in long form.

short <- withr::with_seed(1, data.frame(x = runif(24, 0, 3), n = rpois(24, 3) + 1))
short <- transform(
  short,
  count = round(2 + 2 * sin(9 * x) + x),
  hit = as.numeric(sin(9 * x) + x > 1.4)
)
short$grade <- cut(short$count, 3, ordered_result = TRUE)
long <- short[rep(seq_len(24), short$n), ]
cases <- list(count = poisson(), hit = binomial(), grade = family_ordinal())

for (response in names(cases)) {
  test_that(paste("held-out scores of", response, "count each copy"), {
    model <- reformulate("x", response)
    family <- cases[[response]]
    ours <- blr(model, short, prior_normal(sd = 1), family = family, weights = n, integrate = TRUE)
    theirs <- blr(model, long, prior_normal(sd = 1), family = family, integrate = TRUE)
    total <- function(...) {
      table <- cross_validate(...)
      sum(table$log_density * (table$weight %||% 1))
    }
    expect_close(total(ours), total(theirs), 0.005)
    expect_close(total(ours, folds = 4), total(theirs, folds = 4), 0.005)
    expect_close(
      total(ours, folds = 3, refit = TRUE),
      total(theirs, folds = 3, refit = TRUE),
      0.005
    )
    skip_if_not_installed("loo")
    expect_close(loo::loo(ours)$estimates[1, ], loo::loo(theirs)$estimates[1, ], 0.01)
  })
}

test_that("a comparison's error counts each copy", {
  gap <- function(data, weights) {
    fit <- function(model) blr(model, data, prior_flat(), family = poisson(), weights = weights)
    scores <- summary(cross_validate(fit(count ~ x), fit(count ~ 1)))
    unlist(Filter(is.numeric, scores[2, c("difference", "se")]))
  }
  expect_close(gap(short, short$n), gap(long, NULL), 0.01)
})

test_that("successes beside failures are drawn as glm() draws them", {
  trials <- transform(short, k = pmin(count, n))
  fit <- blr(cbind(k, n - k) ~ x, trials, family = binomial())
  draws <- simulate(fit, 300, seed = 1)
  expect_equal(rowSums(draws[[1]]), trials$n, ignore_attr = TRUE)
  expect_close(rowMeans(sapply(draws, function(draw) draw[, 1])), fitted(fit) * trials$n, 0.05)
  new <- data.frame(x = 1, n = c(7, 50))
  expect_equal(rowSums(simulate(fit, newdata = new)[[1]]), new$n, ignore_attr = TRUE)
})
