# Maps, summaries, suggestions, and the packages that make reports.

data <- example_data(80)
data$count <- withr::with_seed(1, rpois(80, exp(data$y)))

test_that("sf points are coordinates, in any system", {
  skip_if_not_installed("sf")
  places <- transform(data, east = 180000 + 1000 * a, north = 331000 + 1000 * b)
  points <- sf::st_as_sf(places, coords = c("east", "north"), crs = 28992)
  fit <- gpr(y ~ w + k_matern(geometry), points)
  expect_close(fitted(fit), fitted(gpr(y ~ w + k_matern(east, north), places)))
  degrees <- sf::st_transform(points, 4326)
  expect_close(predict(fit, degrees), fitted(fit), 1e-4)
  sphere <- gpr(y ~ k_matern(geometry), degrees)
  expect_close(
    predict(sphere, points),
    fitted(gpr(y ~ k_matern(lonlat(X, Y)), cbind(data, sf::st_coordinates(degrees)))),
    1e-4
  )
  expect_equal(sf::st_crs(generics::augment(fit, newdata = degrees)), sf::st_crs(4326))
  expect_close(sf::st_coordinates(generics::augment(sphere)), sf::st_coordinates(degrees))
  expect_equal(nobs(add_observations(fit, degrees[1:3, ])), 83)
  expect_equal(summary(sphere)$inputs$input, c("longitude", "latitude"))
  withr::local_pdf(NULL)
  expect_equal(names(plot(sphere))[1:2], c("longitude", "latitude"))
  expect_close(plot(fit, newdata = degrees)$mean, fitted(fit), 1e-4)
  expect_refusal(predict(fit, sf::st_set_crs(points, NA)), "no CRS")
  expect_refusal(gpr(y ~ k_matern(geometry), sf::st_buffer(points, 1)), "POLYGON")
})

test_that("plots have the axes, the reach and the bands that fit", {
  withr::local_pdf(NULL)
  expect_equal(names(plot(gpr(y ~ w + k_rbf(a, b), data), which = "map"))[1:2], c("a", "b"))
  expect_equal(range(plot(gpr(y ~ a, data), xlim = c(-1, 6))$a), c(-1, 6))
  band <- plot(gpr(weight ~ Time + (Time | Chick), ChickWeight), which = "fit")
  edge <- function(side) approx(band$Time, band[[side]], ChickWeight$Time)$y
  expect_gt(
    mean(ChickWeight$weight > edge("prediction_lwr") & ChickWeight$weight < edge("prediction_upr")),
    0.9
  )
  skip_if_not_installed("ggplot2")
  drawn <- ggplot2::ggplot_build(ggplot2::autoplot(gpr(y ~ a + b + g, data)))
  expect_equal(as.character(drawn$layout$layout$input), c("a", "b", "g"))
  expect_equal(drawn$layout$panel_params[[3]]$x$get_labels(), c("p", "q", "r"))
})

test_that("a summary explains as lm() does, and fits in 80 columns", {
  ours <- summary(blr(y ~ b + g, data, prior_flat()))
  theirs <- lm(y ~ b + g, data)
  expect_close(ours$explained[[1]], summary(theirs)$r.squared)
  expect_close(
    ours$explained[[2]],
    1 - sum(rstandard(theirs, type = "predictive")^2) / sum((data$y - mean(data$y))^2)
  )
  expect_close(
    ours$inputs[1, c("lwr", "upr")],
    confint(theirs)["b", ] * diff(sort(data$b)[c(20, 60)])
  )
  data$a_very_long_name_for_an_input_to_have <- data$a
  lines <- capture.output(summary(gpr(
    y ~ k_rbf(a_very_long_name_for_an_input_to_have, by = g) + k_linear(b),
    data
  )))
  expect_lte(max(nchar(lines)), 80)
  expect_match(lines, "standardised columns", all = FALSE)
  expect_false(any(grepl("Intercept", lines)))
})

test_that("suggestions in a box find the optimum, and keep apart", {
  grid <- expand.grid(p = 0:4, q = 0:4)
  fit <- gpr(I((p - 1.3)^2 + (q - 2.6)^2) ~ p + q, grid)
  box <- list(fit, goal = "min", lower = c(q = 0, p = 0), upper = c(p = 4, q = 4))
  expect_close(do.call(suggest_points, box), c(1.3, 2.6), 0.05)
  expect_gte(min(dist(do.call(suggest_points, c(box, n = 4)))), 0.4)
  expect_refusal(suggest_points(fit, lower = c(p = 0)), "`q`")
  expect_refusal(suggest_points(fit, lower = c(p = 5, q = 0)), "`p`")
})

twins <- list(
  list(blr(y ~ a * b + g, data, prior_flat()), lm(y ~ a * b + g, data)),
  list(
    blr(count ~ a + b + g, data, prior_flat(), family = poisson()),
    glm(count ~ a + b + g, poisson(), data)
  ),
  list(
    gpr(y ~ a + b + g + k_rbf(w, sd = 1e-6, lengthscale = 1), data, integrate = FALSE),
    lm(y ~ a + b + g, data)
  )
)

for (pair in twins) {
  name <- deparse1(formula(pair[[1]]))
  both <- function(ask, tolerance) expect_close(ask(pair[[1]]), ask(pair[[2]]), tolerance)

  test_that(paste("emmeans and ggeffects agree with the classical fit of", name), {
    skip_if_not_installed("emmeans")
    both(
      function(fit) {
        summary(pairs(suppressMessages(emmeans::emmeans(fit, ~g))))[c("estimate", "SE")]
      },
      1e-4
    )
    skip_if_not_installed("ggeffects", "2.0.0")
    both(
      function(fit) {
        as.data.frame(ggeffects::ggpredict(fit, "b [-1, 1]"))[c("predicted", "conf.low")]
      },
      0.03
    )
  })

  test_that(paste("marginaleffects agrees with the classical fit of", name), {
    local_marginaleffects()
    slopes <- function(fit) marginaleffects::avg_slopes(fit, variables = c("b", "g"))
    both(function(fit) slopes(fit)$estimate, 0.05)
    expect_close(slopes(pair[[1]])$std.error / slopes(pair[[2]])$std.error, rep(1, 3), 0.05)
  })

  test_that(paste("insight and its tables agree with the classical fit of", name), {
    skip_on_cran()
    skip_if_not_installed("insight", "1.0.0")
    expect_equal(insight::find_response(pair[[1]]), insight::find_response(pair[[2]]))
    expect_equal(insight::model_info(pair[[1]])$is_count, insight::model_info(pair[[2]])$is_count)
    both(function(fit) c(insight::get_predicted(fit, predict = "link")), 1e-4)
    skip_if_not_installed("performance", "0.13.0")
    both(function(fit) performance::model_performance(fit)$RMSE, 0.03)
    skip_if_not_installed("modelsummary")
    table <- function(fit) {
      modelsummary::modelsummary(fit, output = "data.frame", gof_map = "nobs")[[4]]
    }
    expect_equal(table(pair[[1]]), table(pair[[2]]))
  })
}

test_that("marginaleffects has a curve's exact uncertainty", {
  local_marginaleffects()
  fit <- gpr(y ~ a + b, data)
  ours <- predict(fit, data, deriv = "a", combine = ~1, se.fit = TRUE)
  theirs <- marginaleffects::avg_slopes(fit, variables = "a")
  expect_close(c(theirs$estimate, theirs$std.error / ours$se.fit), c(ours$fit, 1), 0.01)
})

test_that("parsnip fits counts as glm() does", {
  skip_on_cran()
  skip_if_not_installed("parsnip")
  model <- parsnip::set_engine(parsnip::poisson_reg(), "woodbury", prior = prior_flat())
  fit <- parsnip::fit(model, count ~ a + b + g, data)
  expect_close(predict(fit, data)$.pred, fitted(twins[[2]][[2]]), 0.05)
})

test_that("insight knows a binary fit and a transformed response", {
  skip_if_not_installed("insight", "1.0.0")
  expect_true(insight::model_info(blr(am ~ wt, mtcars, family = binomial()))$is_binomial)
  skip_if_not_installed("ggeffects", "2.0.0")
  at <- function(fit) suppressMessages(ggeffects::ggpredict(fit, "wt [2, 3]"))$predicted
  expect_close(at(blr(log(mpg) ~ wt, mtcars, prior_flat())), at(lm(log(mpg) ~ wt, mtcars)))
})

test_that("emmeans does not spread one response's transformation over several", {
  skip_if_not_installed("emmeans")
  fit <- blr(cbind(qsec, log(mpg)) ~ wt, mtcars, prior_flat())
  means <- summary(emmeans::emmeans(fit, ~rep.meas), type = "response")
  expect_close(means$emmean, c(mean(mtcars$qsec), mean(log(mtcars$mpg))))
})
