# Data as people have them give the same result as the clean form, or a message that names the
# cause.
clean <- transform(example_data(40), a = round(10 * a), flag = as.double(b > 0))

for (name in names(regressions)) {
  model <- regressions[[name]]
  fitted_to <- function(data) predict(model(y ~ a + g + flag, data), data)
  want <- fitted_to(clean)
  with_a <- function(a) replace(clean, "a", list(a))

  test_that(paste(name, "takes columns of any storage"), {
    forms <- list(
      as.list(clean),
      with_a(as.integer(clean$a)),
      with_a(ts(clean$a)),
      with_a(I(clean$a)),
      with_a(cbind(clean$a)),
      with_a(array(clean$a)),
      with_a(as.Date("2020-01-01") + clean$a),
      with_a(as.POSIXct("2020-01-01", tz = "UTC") + clean$a),
      with_a(as.difftime(clean$a, units = "days")),
      with_a(structure(
        clean$a,
        label = "Age",
        labels = c(none = 0),
        class = c("haven_labelled", "double")
      )),
      transform(clean, g = as.character(g), flag = flag == 1, y = ts(y)),
      transform(clean, g = factor(g, c("p", "unused", "q", "r")))
    )
    for (data in forms) {
      expect_close(fitted_to(data), want, 1e-4)
    }
    named <- stats::setNames(
      clean[c("y", "a", "g", "flag")],
      c("my y", "\u00e2ge (years)", "g", "if")
    )
    skip_if_not(l10n_info()$`UTF-8`)
    expect_close(predict(model(`my y` ~ ., named), named), want)
  })

  test_that(paste(name, "takes tibbles, data.tables and 64-bit integers"), {
    for (package in c("tibble", "data.table", "bit64")) {
      skip_if_not_installed(package)
    }
    expect_close(fitted_to(tibble::as_tibble(clean)), want)
    expect_close(fitted_to(with_a(bit64::as.integer64(clean$a))), want)
    table <- data.table::as.data.table(clean)
    fit <- model(y ~ a + g + flag, table)
    data.table::set(table, 1:40, "a", 0)
    expect_close(fitted(fit), want)
  })

  test_that(paste(name, "does not turn misread numbers into a factor"), {
    for (text in list(
      sub(".", ",", clean$b, fixed = TRUE),
      replace(clean$a %% 4, 3, "n/a"),
      factor(replace(clean$b, 3, "?")),
      paste0(clean$b, "%")
    )) {
      expect_refusal(fitted_to(with_a(text)), "`a` holds numbers stored as text")
    }
    expect_refusal(fitted_to(transform(clean, y = replace(y, 9, "n/a"))), "`y`.*n/a")
    expect_refusal(fitted_to(with_a(as.list(clean$a))), "`a`")
    expect_length(fitted(model(y ~ b + a, with_a(as.character(clean$a %% 3)))), 40)
  })

  test_that(paste(name, "takes one row when the noise is given"), {
    expect_refusal(model(y ~ a, clean[1, ]), "noise_sd")
    fit <- suppressWarnings(model(y ~ a + g, clean[1, ], noise_sd = 1))
    expect_close(moments(fit, clean[1, ])[1:2], c(clean$y[1], 2), 1e-6)
  })
}

test_that("new times are converted to the training units, or refused", {
  fit <- blr(y ~ a, transform(clean, a = as.difftime(a, units = "days")))
  expect_close(
    predict(fit, list(a = as.difftime(48, units = "hours"))),
    predict(fit, list(a = as.difftime(2, units = "days")))
  )
  expect_close(predict(fit, list(a = as.difftime(48, units = "hours")), deriv = "a"), coef(fit)[2])
  dated <- blr(y ~ a, transform(clean, a = as.Date("2020-01-01") + a))
  expect_refusal(predict(dated, list(a = as.POSIXct("2020-01-05"))), "`a` must hold dates")
  expect_refusal(predict(dated, list(a = "2020-01-05")), "`a` must hold dates")
  expect_report(
    blr(y ~ a, transform(clean, a = format(as.Date("2020-01-01") + 1:40))),
    "nearly every row"
  )
})

test_that("levels that look mistyped, and columns that are not there, are named", {
  typed <- replace(rep(c("clay", "loam"), 20), 3, "Clay ")
  expect_report(blr(y ~ a + soil, cbind(clean, soil = typed)), "soil.*Clay")
  expect_refusal(blr(y ~ a, read.csv(text = "y;a\n1;2")), "`y`, `a`, but has `y.a`")
})

test_that("ordered factors and labels work as groups", {
  by_group <- function(g) {
    fitted(gpr(y ~ k_rbf(a) + k_matern(a, by = g), replace(clean, "g", list(g))))
  }
  expect_close(by_group(ordered(clean$g, c("r", "p", "q"))), by_group(clean$g), 1e-6)
  expect_close(by_group(as.character(as.integer(clean$g) / 10)), by_group(clean$g), 1e-6)
})

test_that("a fit keeps what its formula needs, and nothing else from the caller", {
  make <- function() {
    ballast <- runif(1e6)
    power <- 2
    bend <- sqrt
    do.call(gpr, list(y ~ I(bend(a)^power) + b, clean))
  }
  fit <- make()
  expect_lt(length(serialize(fit, NULL)), 1e5)
  expect_close(predict(fit, clean), fitted(fit))
})

test_that("a fit refers to packages' functions by name", {
  ns <- splines::ns
  fit <- gpr(depth ~ ns(mag, 2) + k_rbf(lonlat(long, lat)), quakes[1:60, ])
  expect_equal(body(activeBindingFunction("lonlat", fit$design$env)), quote(woodbury::lonlat))
  expect_close(predict(unserialize(serialize(fit, NULL)), quakes[2:4, ]), fitted(fit)[2:4])
})

test_that("the caller's data are not changed", {
  x <- as.matrix(clean[c("a", "b", "w")])
  copy <- unserialize(serialize(list(x, clean), NULL))
  fits <- list(blr(x, clean$y, weights = clean$w), gpr(x, clean$y), ppca(x, 1), dual_ppca(x, 1))
  lapply(fits, predict, x, se.fit = TRUE)
  expect_identical(list(x, clean), copy)
})

test_that("plain rows, which skip most checks, predict as any others do", {
  data <- data.frame(a = 1:30, b = sin(1:30))
  y <- sqrt(data$a) + data$b + withr::with_seed(1, rnorm(30, sd = 0.3))
  new <- data.frame(a = c(4L, NA, 40L), b = c(0.5, -1, 0), row.names = c("p", "q", "r"))
  x <- as.matrix(data)
  for (fit in list(gpr(y ~ a + b, data), blr(y ~ a + b, data), gpr(x, y), blr(x, y))) {
    # The missing value sends these rows the long way.
    checked <- predict(fit, new, type = "moments")
    expect_equal(is.na(checked$mean), c(FALSE, TRUE, FALSE))
    for (plain in list(new[-2, ], new[-2, 2:1], as.matrix(new)[-2, ], as.matrix(new)[-2, 2:1])) {
      expect_equal(predict(fit, plain, type = "moments"), checked[-2, ], tolerance = 1e-12)
    }
    expect_refusal(predict(fit, data.frame(a = 1L, b = Inf)), "finite")
    expect_refusal(predict(fit, cbind(a = 1, b = Inf)), "finite")
    expect_refusal(predict(fit, cbind(a = 1, c = 2)), "column `b`")
  }
  expect_refusal(predict(gpr(x, y), cbind(1, 2, 3)), "2 columns")
})

test_that("functions from factories work in a formula", {
  power <- (function(k, unused, ...) function(x) if (k > 0) identity(x^k, ...) else unused)(2)
  table <- stats::approxfun(1:6, (1:6)^2)
  each <- Vectorize(function(x) max(x, 3))
  fit <- blr(mpg ~ power(wt) + table(wt) + each(wt), mtcars, prior_flat())
  want <- fitted(lm(mpg ~ power(wt) + table(wt) + each(wt), mtcars))
  expect_close(predict(unserialize(serialize(fit, NULL)), mtcars), want)
})
