mixed_table <- function(count = 150, seed = 1) {
  withr::local_seed(seed)
  z <- rnorm(count)
  table <- data.frame(
    length = 50 + 10 * z + rnorm(count, 0, 5),
    width = -z + rnorm(count, 0, 0.5),
    seen = 2 * z + rlogis(count) > 0,
    grade = ordered(findInterval(2 * z + rlogis(count), c(-1, 1)), labels = c("low", "mid", "top")),
    `a kind` = factor(c("p", "q", "r")[max.col(outer(z, c(-2, 0, 2)) - log(rexp(3 * count)))]),
    visits = rpois(count, exp(z / 2 + 1)),
    check.names = FALSE
  )
  structure(table, z = z)
}

with_holes <- function(table, share = 0.15) {
  withr::local_seed(2)
  table[] <- lapply(table, function(column) replace(column, runif(nrow(table)) < share, NA))
  table
}

counted_visits <- list(visits = poisson())
nodes <- seq(-7, 7, length.out = 701)

# Each row's likelihood at each node, times the node's weight, for a fit of the mixed table.
dense_table <- function(fit, table) {
  at <- predict(fit, latent = nodes)
  density <- function(i) {
    row <- table[i, ]
    cells <- cbind(
      dnorm(row$length, at[, "length"], sigma(fit)[["length"]]),
      dnorm(row$width, at[, "width"], sigma(fit)[["width"]]),
      dbinom(row$seen, 1, at[, "seenTRUE"]),
      at[, match(
        paste0(c("grade", "a kind"), c(format(row$grade), format(row$`a kind`))),
        colnames(at)
      )],
      dpois(row$visits, at[, "visits"])
    )
    apply(cells, 1, prod, na.rm = TRUE) * dnorm(nodes) * 0.02
  }
  t(vapply(seq_len(nrow(table)), density, nodes))
}

test_each_path("a mixed table's likelihood, positions and imputations equal quadrature's", {
  table <- with_holes(mixed_table())
  fit <- ppca(table, 1, family = counted_visits, size_sd = 0, integrate = FALSE)
  weights <- dense_table(fit, table)
  expect_lt(abs(logLik(fit) - sum(log(rowSums(weights)))), 0.5)
  weights <- weights / rowSums(weights)
  means <- c(weights %*% nodes)
  expect_close(predict(fit, se.fit = TRUE), list(means, sqrt(weights %*% nodes^2 - means^2)), 0.01)
  gaps <- is.na(table$length)
  expected <- weights %*% predict(fit, latent = nodes)[, "length"]
  expect_close(predict(fit, type = "imputed")$length[gaps], expected[gaps], 0.005)
  expect_close(abs(coef(fit)), c(10, 1, 2, 2, 2, 0, 2, 0.5), 0.15)
})

test_that("plugged-in loadings maximise the exact likelihood of counts and of items", {
  set.seed(1)
  z <- rnorm(300)
  slopes <- c(1, -0.8, 0.6, 0.9, 0.5)
  for (family in list(poisson(), binomial(), binomial("probit"))) {
    means <- family$linkinv(outer(z, slopes))
    is_count <- family$family == "poisson"
    values <- matrix(if (is_count) rpois(1500, means) else rbinom(1500, 1, means), 300)
    likelihood <- function(at) {
      means <- family$linkinv(cbind(nodes, 1) %*% matrix(at, 2))
      logs <- values %*%
        t(log(means)) +
        if (is_count) {
          outer(-rowSums(lfactorial(values)), rowSums(means), `-`)
        } else {
          (1 - values) %*% t(log1p(-means))
        }
      sum(log(exp(logs) %*% dnorm(nodes) * 0.02))
    }
    fit <- ppca(values, 1, family = family, size_sd = if (is_count) 0, integrate = FALSE)
    at <- c(rbind(c(coef(fit)), family$linkfun(c(predict(fit, latent = 0)))))
    best <- optim(at, likelihood, method = "BFGS", control = list(fnscale = -300))
    expect_lt(best$value - likelihood(at), 0.1)
    expect_close(logLik(fit), best$value, 1e-3)
  }
})

test_that("a row's size is learnt or given, and is no dimension of the map", {
  set.seed(1)
  z <- rnorm(200)
  depth <- exp(rnorm(200))
  counts <- matrix(rnbinom(4000, 4, mu = 3 * depth * exp(outer(z, rnorm(20, 0, 0.6)))), 200)
  storage.mode(counts) <- "integer"
  learnt <- ppca(counts, NULL, family = family_negbin())
  given <- ppca(~ counts + offset(log(depth)), ndim = 1, family = family_negbin(), size_sd = 0)
  for (fit in list(learnt, given)) {
    expect_gt(abs(cor(predict(fit), z)), 0.9)
    expect_close(with(hyperparameters(fit), median(estimate[parameter == "size"])), 4, 0.25)
    expect_gt(cor(rowSums(fitted(fit)), rowSums(counts)), 0.95)
  }
  expect_close(hyperparameters(learnt)$estimate[1], 1, 0.15)
  new <- list(counts = replace(counts[1:2, ], 1, NA), depth = c(1, NA))
  expect_refusal(predict(given, new), "offset must be finite, but is not in row 2")
  expect_type(simulate(learnt, newdata = new$counts)$sim_1, "integer")
})

for (name in c("ppca", "gplvm")) {
  test_that(paste(name, "imputes a table in its own types"), {
    whole <- mixed_table()
    table <- with_holes(whole)
    fit <- get(name)(table, 1, family = counted_visits)
    expect_gt(abs(cor(predict(fit), attr(whole, "z"), method = "spearman")), 0.85)
    filled <- predict(fit, type = "imputed", se.fit = TRUE)
    copies <- simulate(fit, 5, seed = 1, newdata = table)
    for (copy in c(copies[1], list(filled$fit, simulate(fit, seed = 1)$sim_1))) {
      expect_equal(lapply(copy[-6], attributes), lapply(whole[-6], attributes))
      expect_true(is.logical(copy$seen) && !anyNA(copy) && all(copy$visits == round(copy$visits)))
    }
    for (copy in list(copies$sim_2, filled$fit)) {
      expect_equal(data.matrix(copy)[!is.na(table)], data.matrix(table)[!is.na(table)])
    }
    expect_equal(unname(filled$se.fit > 0), unname(is.na(table)))
    expect_close(rowSums(fitted(fit)[, c("a kindp", "a kindq", "a kindr")]), rep(1, 150))
    expect_close((fitted(fit) + residuals(fit))[, "grademid"], table$grade == "mid")
    expect_close(predict(fit, table[3:1, 6:1]), predict(fit, table)[3:1, ], 1e-4)
    expect_equal(nrow(predict(fit, table[0, ], type = "imputed")), 0)
    expect_output(print(summary(fit)), "Families: +gaussian \\(2\\), binomial")
    skip_if_not_installed("mice")
    pooled <- summary(mice::pool(lapply(copies, function(copy) lm(length ~ seen + width, copy))))
    expect_lt(
      max(abs(pooled$estimate - coef(lm(length ~ seen + width, whole))) / pooled$std.error),
      2
    )
  })
}

test_that("a table's fit does not depend on threads, the rows' order or how classes are stored", {
  table <- with_holes(mixed_table())
  fit <- ppca(table, 1, family = counted_visits)
  other <- replace(table, c("grade", "seen"), list(as.integer(table$grade) * 10, table$seen + 0))
  other$`a kind` <- as.character(table$`a kind`)
  family <- c(counted_visits, list(grade = family_ordinal(), seen = "binomial"))
  expect_close(predict(ppca(other[150:1, ], 1, family = family))[150:1], predict(fit), 1e-3)
  withr::local_options(woodbury.threads = 1)
  expect_identical(coef(ppca(table, 1, family = counted_visits)), coef(fit))
  numbers <- latent_data()
  expect_identical(coef(ppca(numbers, family = "auto")), coef(ppca(numbers, noise = "each")))
  expect_identical(coef(ppca(numbers, family = gaussian())), coef(ppca(numbers)))
})

test_that("gaps are filled from a row's own cluster", {
  set.seed(1)
  kind <- factor(sample(c("a", "b"), 300, TRUE))
  whole <- data.frame(kind, outer(4 * as.integer(kind), 1:3) + rnorm(900))
  fit <- ppca(whole, 1, family = "auto")
  filled <- predict(fit, replace(whole, 2:4, NA_real_), type = "imputed", se.fit = TRUE)
  # Under normal positions, the error would be over 3.
  expect_lt(max(sd(filled$fit$X3 - whole$X3), filled$se.fit[, "X3"]), 2)
})

test_that("constant columns, an empty row and a level seen once all fit", {
  table <- mixed_table(40)
  table <- cbind(
    table,
    same = 1,
    one = "x",
    never = FALSE,
    zeros = 0,
    rare = c("u", rep(c("v", "w"), 20)[-1])
  )
  table[40, ] <- NA
  for (integrate in list("auto", FALSE)) {
    expect_report(
      fit <- ppca(
        table,
        1,
        family = list(visits = poisson(), zeros = poisson()),
        integrate = integrate
      ),
      "row 40"
    )
    filled <- suppressWarnings(predict(fit, type = "imputed"))[40, ]
    expect_equal(
      list(filled$same, format(filled$one), filled$never, filled$zeros),
      list(1, "x", FALSE, 0)
    )
    expect_true(all(is.finite(c(coef(fit), logLik(fit)))))
    expect_false(anyNA(suppressWarnings(simulate(fit, newdata = table))$sim_1))
  }
})

test_that("an ordered factor keeps the levels that no row has", {
  table <- mixed_table(40)
  table$grade <- ordered(table$grade, c("none", "low", "fair", "mid", "top"))
  for (integrate in list("auto", FALSE)) {
    fit <- ppca(table, 1, family = "auto", integrate = integrate)
    probabilities <- colMeans(fitted(fit))[paste0("grade", levels(table$grade))]
    expect_lt(max(abs(probabilities - proportions(table(table$grade)))), 0.06)
    expect_true(is.finite(predict(fit, replace(table[1, ], "grade", "none"))))
  }
})

test_that("every other family that a column may have is learnt and drawn", {
  set.seed(1)
  z <- rnorm(200)
  rate <- exp(z / 2 + 1)
  columns <- list(
    list(family_student(), z + rt(200, 4) / 2),
    list(Gamma("log"), rgamma(200, 5) * rate),
    list(family_beta(), rbeta(200, 10 * plogis(z), 10 * plogis(-z))),
    list(family_tweedie(), rgamma(200, rpois(200, rate))),
    list(family_weibull(), rweibull(200, 3, rate)),
    list(family_ordinal("probit"), findInterval(z + rnorm(200), -1:1))
  )
  names(columns) <- letters[seq_along(columns)]
  table <- list2DF(lapply(columns, `[[`, 2))
  fit <- ppca(table, 1, family = lapply(columns, `[[`, 1), size_sd = 0)
  expect_gt(cor(predict(fit), z), 0.9)
  drawn <- do.call(rbind, simulate(fit, 20, seed = 1))
  expect_lt(max(abs(colMeans(drawn) - colMeans(table)) / apply(table, 2, sd)), 0.15)
  expect_lt(max(abs(log(apply(drawn, 2, sd) / apply(table, 2, sd)))), 0.3)
})

test_that("a column that does not suit its family is named", {
  table <- mixed_table(30)
  refused <- list(
    "`length` must hold counts" = list(length = poisson()),
    "`visits` must hold 0 and 1" = list(visits = binomial()),
    "`a kind` must have two levels" = list(`a kind` = binomial()),
    "`a kind` must be an ordered" = list(`a kind` = family_ordinal()),
    "`width` must be a factor" = list(width = family_categorical()),
    "`seen` must be numeric" = gaussian(),
    "names `vists`" = list(vists = poisson()),
    "cannot be `family_cox" = family_cox(),
    "cannot be `family_hurdle" = family_hurdle(poisson()),
    "named by column" = list(poisson())
  )
  for (message in names(refused)) {
    expect_refusal(ppca(table, 1, family = refused[[message]]), message)
  }
  expect_refusal(ppca(table), "family = \"auto\"")
  expect_refusal(ppca(table, family = "auto", size_sd = 1), "size_sd")
  expect_refusal(ppca(table, family = "auto", noise = "shared"), "shared")
  expect_refusal(ppca(table, family = "auto", center = FALSE), "center")
  expect_refusal(ppca(table, 9, family = "auto"), "rank")
  expect_refusal(ppca(cbind(mixed_table(), id = paste0("n", 1:75)), family = "auto"), "`id`")
  expect_refusal(ppca(~ length + width + offset(visits), table, 1), "offset")
  fit <- ppca(table, 1, family = counted_visits)
  expect_refusal(predict(fit, replace(table, "visits", -1)), "`visits`")
  expect_refusal(predict(fit, replace(table, "a kind", "z")), "a kind")
})
