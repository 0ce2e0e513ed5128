# Held-out accuracy on public data beside the usual tools, with everything at its defaults. No
# default was chosen on these series or tables, but for spam.
# Usage: Rscript tools/accuracy.R [series|tables]
source("tools/install.R")
install_missing(c("forecast", "gbm", "glmnet", "kernlab", "Mcomp", "mgcv", "mlbench", "ranger"))
library(woodbury)
parts <- if (length(commandArgs(TRUE)) > 0) commandArgs(TRUE) else c("series", "tables")

forecasters <- list(
  woodbury = function(x, h) generics::forecast(gpr(x), h)[c("fit", "lwr", "upr")],
  ets = function(x, h) forecast::forecast(forecast::ets(x), h, level = 95),
  auto.arima = function(x, h) forecast::forecast(forecast::auto.arima(x), h, level = 95),
  thetaf = function(x, h) forecast::thetaf(x, h, level = 95),
  stlf = function(x, h) if (frequency(x) > 1) forecast::stlf(x, h, level = 95)
)

# The mean absolute scaled error, and the coverage.
score_forecast <- function(series, forecaster) {
  made <- suppressWarnings(forecaster(series$x, series$h))
  made <- lapply(if (is.data.frame(made)) made else made[c("mean", "lower", "upper")], c)
  if (length(made) == 0) {
    return(c(NA, NA))
  }
  observed <- c(series$xx)
  scale <- mean(abs(diff(c(series$x), frequency(series$x))))
  c(mean(abs(made[[1]] - observed)) / scale, mean(observed >= made[[2]] & observed <= made[[3]]))
}

if ("series" %in% parts) {
  periods <- vapply(Mcomp::M1, `[[`, "", "period")
  cells <- sapply(forecasters, function(forecaster) {
    sapply(split(unclass(Mcomp::M1), periods), function(all) {
      all <- Filter(function(series) length(series$x) > 2 * frequency(series$x) + 4, all)
      scores <- sapply(all[round(seq(1, length(all), length.out = 40))], score_forecast, forecaster)
      sprintf("%.2f / %.0f", mean(scores[1, ]), 100 * mean(scores[2, ]))
    })
  })
  print(cells, quote = FALSE)
}

public <- function(name, package) get(data(list = name, package = package, envir = environment()))

# At most 1500 rows, with the response last and named y. Two classes become 0 and 1.
table_of <- function(name, package, response, dropped = NULL) {
  data <- na.omit(as.data.frame(public(name, package)))
  y <- data[[response]]
  inputs <- droplevels(data[setdiff(names(data), c(response, dropped))])
  names(inputs) <- make.names(names(inputs))
  data <- cbind(inputs, y = if (is.factor(y)) as.integer(y) - 1L else as.double(y))
  data[sample(nrow(data), min(nrow(data), 1500)), ]
}

is_binary <- function(train) is.integer(train$y)
family_for <- function(train) if (is_binary(train)) "binomial" else "gaussian"
coded <- function(data) model.matrix(y ~ ., data)[, -1]

learners <- list(
  woodbury = function(train, test) predict(gpr(y ~ ., train, family = family_for(train)), test),
  `k_auto()` = function(train, test) {
    predict(gpr(y ~ ., train, k_auto(), family = family_for(train)), test)
  },
  ranger = function(train, test) predict(ranger::ranger(y ~ ., train), test)$predictions,
  gbm = function(train, test) {
    loss <- if (is_binary(train)) "bernoulli" else "gaussian"
    fit <- gbm::gbm(y ~ ., loss, train, n.trees = 500, interaction.depth = 5, shrinkage = 0.03)
    predict(fit, test, 500, "response")
  },
  glmnet = function(train, test) {
    fit <- glmnet::cv.glmnet(coded(train), train$y, family = family_for(train))
    predict(fit, coded(test), "lambda.min", type = "response")
  },
  gam = function(train, test) {
    inputs <- train[-ncol(train)]
    is_smooth <- vapply(inputs, function(x) is.numeric(x) && length(unique(x)) > 10, NA)
    terms <- ifelse(
      is_smooth & length(inputs) <= 20,
      sprintf("s(%s, k = 6)", names(inputs)),
      names(inputs)
    )
    predict(mgcv::gam(reformulate(terms, "y"), family_for(train), train), test, "response")
  }
)

if ("tables" %in% parts) {
  set.seed(1)
  tables <- list(
    Boston = table_of("Boston", "MASS", "medv"),
    cpus = table_of("cpus", "MASS", "perf", c("name", "estperf")),
    soybeans = table_of("Soybean", "nlme", "weight", "Plot"),
    ozone = table_of("Ozone", "mlbench", "V4", c("V1", "V2", "V3", "V9")),
    servo = table_of("Servo", "mlbench", "Class"),
    quakes = table_of("quakes", "datasets", "mag"),
    Pima = table_of("PimaIndiansDiabetes", "mlbench", "diabetes"),
    sonar = table_of("Sonar", "mlbench", "Class"),
    ionosphere = table_of("Ionosphere", "mlbench", "Class", c("V1", "V2")),
    biopsies = table_of("biopsy", "MASS", "class", "ID"),
    votes = table_of("HouseVotes84", "mlbench", "Class"),
    spam = table_of("spam", "kernlab", "type")
  )
  # RMSE, or the log loss of probabilities that are kept from 0 and 1, on a third of the rows.
  losses <- t(sapply(tables, function(data) {
    is_held <- seq_len(nrow(data)) %% 3 == 0
    y <- data$y[is_held]
    sapply(learners, function(learn) {
      made <- c(suppressWarnings(learn(data[!is_held, ], data[is_held, ])))
      chances <- pmin(pmax(ifelse(y == 1, made, 1 - made), 1e-3), 1)
      if (is_binary(data)) -mean(log(chances)) else sqrt(mean((made - y)^2))
    })
  }))
  print(signif(losses, 3))
}
