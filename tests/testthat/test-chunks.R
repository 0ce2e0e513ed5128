data <- transform(
  example_data(150),
  b = b + 1e7,
  g = as.character(g),
  n = rep(c(10, 2, 1), each = 50)
)
new <- data[c(1, 2, 75, 150), ]
cuts <- list(split(data, data$g)[3:1], c(list(data[0, ]), split(data, rep(1:30, each = 5))))

test_that("pieces give the fit in memory, however they are cut", {
  for (pieces in cuts) {
    for (model in regressions[c("blr, primal", "blr, flat", "blr, ARD", "gpr, inducing")]) {
      streamed <- model(
        y ~ log(a) + b + g + factor(n),
        data_chunks(pieces),
        weights = w,
        subset = a > 0.2
      )
      whole <- model(y ~ log(a) + b + g + factor(n), data, weights = w, subset = a > 0.2)
      expect_equal(names(coef(streamed)), names(coef(whole)))
      for (type in c("moments", "terms")) {
        expect_close(predict(streamed, new, type = type), predict(whole, new, type = type), 1e-4)
      }
      expect_close(c(logLik(streamed), nobs(streamed)), c(logLik(whole), nobs(whole)), 1e-5)
      expect_close(
        moments(add_observations(streamed, new, weights = w), new),
        moments(add_observations(whole, new), new),
        1e-4
      )
    }
    streamed <- ppca(~ . - g, data_chunks(pieces), scale. = TRUE)
    whole <- ppca(~ . - g, data, scale. = TRUE)
    expect_close(
      list(logLik(streamed), predict(streamed, new)),
      list(logLik(whole), predict(whole, new)),
      1e-7
    )
  }
})

test_that("with more rows than are sampled, the fit is still quiet and the same", {
  many <- example_data(52000)[c("a", "y")]
  pieces <- data_chunks(split(many, rep(1:13, 4000)))
  expect_close(coef(expect_silent(blr(y ~ a, pieces))), coef(blr(y ~ a, many)), 1e-6)
  streamed <- expect_silent(gpr(y ~ a, pieces, method = inducing(10)))
  expect_close(moments(streamed, new), moments(gpr(y ~ a, many, method = inducing(10)), new), 2e-3)
})

test_that("a bad piece stops the fit with its name", {
  fit_with <- function(second) blr(y ~ a + g, data_chunks(list(first = data, second = second)))
  expect_refusal(fit_with(data["y"]), "second.*`a`")
  expect_refusal(fit_with(transform(data, a = format(a))), "second.*`a`")
  expect_refusal(fit_with(transform(data, g = 1)), "second.*`g`")
  expect_refusal(fit_with(NULL), "second")
  expect_refusal(
    blr(y ~ a, data_chunks("lost.rds", function(path) stop("no such file"))),
    "lost.rds.*no such file"
  )
  expect_report(fit <- fit_with(transform(data, a = NA)), "150 rows")
  expect_equal(nobs(fit), 150)
})

test_that("what needs all the rows is refused by name", {
  chunks <- data_chunks(cuts[[1]])
  for (term in c("poly(a, 2)", "scale(a)", "I(a - mean(a))", "rank(a)")) {
    expect_error(blr(reformulate(term, "y"), chunks), term, fixed = TRUE, class = "woodbury_error")
  }
  fit <- blr(y ~ poly(a, 2, raw = TRUE), chunks)
  for (method in c(fitted, residuals, predict, cross_validate, model.frame)) {
    expect_refusal(method(fit), "data_chunks")
  }
  expect_output(print(summary(fit)), "read in pieces")
  expect_refusal(gpr(y ~ a, chunks, method = "exact"), "inducing")
  expect_refusal(gplvm(~ a + b, chunks), "ppca")
})

test_that("pieces are read on worker processes", {
  skip_on_cran()
  skip_if_not_installed("future")
  previous <- future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(previous))
  files <- vapply(cuts[[1]], function(piece) tempfile(), "")
  Map(saveRDS, cuts[[1]], files)
  withr::defer(unlink(files))
  caller <- Sys.getpid()
  read <- function(file) if (Sys.getpid() == caller) stop("read by the caller") else readRDS(file)
  for (model in regressions[c("blr, primal", "gpr, inducing")]) {
    expect_close(
      moments(model(y ~ a + g, data_chunks(files, read)), new),
      moments(model(y ~ a + g, data), new),
      1e-4
    )
  }
  expect_close(logLik(ppca(~ a + b + y, data_chunks(files, read))), logLik(ppca(~ a + b + y, data)))
  expect_refusal(suppressWarnings(blr(y ~ a, data_chunks(c(files, "lost.rds"), read))), "lost.rds")
})

test_that("weights and subsets that depend on other rows are refused, and empty pieces skipped", {
  data <- example_data()
  pieces <- data_chunks(split(data, data$g))
  expect_refusal(blr(y ~ a, pieces, weights = w / sum(w)), "all the rows at once")
  expect_refusal(blr(y ~ a, pieces, subset = a > median(a)), "all the rows at once")
  expect_refusal(ppca(~ a + b + y, pieces, subset = 1:10), "own columns")
  expect_refusal(blr(y ~ a, data_chunks(split(data, 1:60)), weights = w / mean(w)), "at once")
  empty <- data.frame(a = character(), y = character(), w = character())
  fit <- blr(y ~ a, data_chunks(list(empty, data[1:50, ], empty)), weights = 2 * w)
  expect_close(coef(fit), coef(blr(y ~ a, data[1:50, ], weights = 2 * w)))
  expect_close(
    vcov(add_observations(fit, data[51:60, ])),
    vcov(add_observations(fit, data[51:60, ], weights = 2 * w))
  )
})

test_that("workers have the caller's functions, options and working directory", {
  skip_if_not_installed("future")
  skip_on_cran()
  workspace <- list(
    T = 5,
    decay = function(x, times = 1) if (times > 1) decay(x, times - 1) else exp(-x / T) # nolint
  )
  environment(workspace$decay) <- globalenv()
  list2env(workspace, globalenv())
  withr::defer(rm(list = names(workspace), envir = globalenv()))
  formula <- stats::as.formula("y ~ decay(a, 2)", globalenv())
  data <- example_data()
  want <- coef(blr(y ~ exp(-a / 5), data))
  before <- future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(before))
  withr::local_dir(withr::local_tempdir())
  saveRDS(data[1:30, ], "1.rds")
  saveRDS(rbind(data[31:60, ], NA), "2.rds")
  pieces <- data_chunks(c("1.rds", "2.rds"), readRDS)
  expect_report(fit <- blr(formula, pieces), "Left out 1 row")
  expect_close(coef(fit), want)
  withr::local_options(na.action = "na.fail")
  expect_refusal(blr(formula, pieces), "`na.action` refused")
  # A later change to the workspace does not reach the fit.
  assign("T", 50, globalenv())
  expect_close(predict(fit, list(a = 1)), want[1] + want[2] * exp(-1 / 5))
})
