# The benchmark's data: public sets from a folder, or generated ones of the same shape.

public_or <- function(folder, name, generated) {
  path <- Sys.glob(file.path(folder, paste0(name, ".csv*")))
  if (nzchar(folder) && length(path) > 0) read.csv(path[1]) else generated
}

# The reach of a jointed arm: smooth, with eight inputs that interact.
arm <- function(count, noise) {
  angles <- matrix(runif(8 * count, -1, 1), count)
  data.frame(angles, y = rowSums(cos(t(apply(angles, 1, cumsum)))) / 8 + rnorm(count, sd = noise))
}

# A rough surface: waves whose frequencies have heavy tails.
terrain <- function(count) {
  places <- data.frame(lon = runif(count), lat = runif(count))
  frequencies <- 5 * matrix(rnorm(600), 300) / abs(rnorm(300))
  places$y <- rnorm(count, sd = 0.05)
  for (k in 1:300) {
    places$y <- places$y +
      cos(frequencies[k, 1] * places$lon + frequencies[k, 2] * places$lat + k^2) / sqrt(150)
  }
  places
}

held_out <- function(data, train, test, share, test_share = share) {
  train <- train[seq(1, length(train), length.out = length(train) * share)]
  test <- test[seq(1, length(test), length.out = length(test) * test_share)]
  inputs <- names(data) != "y"
  list(
    x = as.matrix(data[train, inputs]),
    y = data$y[train],
    new = as.matrix(data[test, inputs]),
    truth = data$y[test]
  )
}

small_data <- function(folder, share, ...) {
  data <- public_or(folder, "uci_concrete", arm(1000, 0.05))
  held_out(data, seq(5, 1000, 5), seq(2, 1000, 5), share, ...)
}

low_rank <- function(count, width, missing) {
  signal <- matrix(rnorm(10 * count), count) %*% matrix(rnorm(10 * width), 10)
  values <- signal + rnorm(count * width)
  list(
    signal = signal,
    values = replace(values, sample(length(values), missing * length(values)), NA)
  )
}

# Three classes along a curved sheet in twelve dimensions.
sheet <- function(count) {
  angle <- runif(count, 0, 3 * pi)
  values <- sin(cbind(angle, rnorm(count)) %*% matrix(runif(24, -1, 1), 2))
  data.frame(values + rnorm(12 * count, sd = 0.05), class = angle %/% pi)
}

# Only the first two inputs matter, with slopes 1 and -1.
plane <- function(count, width) {
  names <- stats::setNames(nm = paste0("x", seq_len(width)))
  data <- data.frame(lapply(names, function(name) rnorm(count)))
  cbind(data, y = data$x1 - data$x2 + rnorm(count))
}

# Presence and absence, whose log odds are a Matern 3/2 field with a length scale of 0.05.
binary_field <- function(count) {
  places <- data.frame(lon = runif(count + 5000), lat = runif(count + 5000))
  frequencies <- 20 * matrix(rnorm(2000), 1000) * sqrt(3 / rchisq(1000, 3))
  odds <- 0
  for (k in 1:1000) {
    odds <- odds +
      cos(frequencies[k, 1] * places$lon + frequencies[k, 2] * places$lat + k^2) / sqrt(500)
  }
  places$y <- as.double(odds + rlogis(count + 5000) > 0)
  list(train = places[-(1:5000), ], new = places[1:5000, ], truth = odds[1:5000])
}

# Twenty rows in each group, crossed with fifty larger ones. `respond` adds the noise.
crossed_groups <- function(count, respond) {
  data <- data.frame(
    g = sample(count / 20, count, TRUE),
    h = sample(50, count, TRUE),
    x = rnorm(count)
  )
  signal <- -0.5 + data$x + rnorm(count / 20)[data$g] + rnorm(50, sd = 0.5)[data$h]
  cbind(data, y = respond(signal))
}

# Counts in groups of ten, with extra zeros.
inflated_counts <- function(count) {
  data <- data.frame(
    g = factor(sample(count / 10, count, TRUE)),
    x = rnorm(count),
    z = rnorm(count)
  )
  means <- exp(-0.5 + data$x + rnorm(count / 10, sd = 0.5)[data$g])
  cbind(data, y = rnbinom(count, 3, mu = means) * (runif(count) > plogis(data$z - 1)))
}

# Four classes whose log odds are curves, and the `truth` of their probabilities at `new` rows.
curved_classes <- function(count) {
  data <- data.frame(a = runif(count + 1000), b = runif(count + 1000))
  odds <- exp(cbind(0, 2 * sinpi(2 * data$a), cospi(2 * data$b), data$a - data$b))
  data$y <- max.col(odds / rexp(length(odds))) - 1
  list(train = data[-(1:1000), ], new = data[1:1000, ], truth = proportions(odds[1:1000, ], 1))
}

# Times to an event, of which about a third are censored.
event_times <- function(count) {
  data <- plane(count, 5)
  times <- rexp(count, exp(data$x1 - data$x2))
  ends <- runif(count, 0, 4)
  data$y <- survival::Surv(pmin(times, ends), times < ends)
  data
}

# Counts in the squares of a map, with their `neighbours`.
area_counts <- function(count) {
  side <- round(sqrt(count))
  line <- Matrix::bandSparse(side, k = 1, symmetric = TRUE) * 1
  unit <- Matrix::Diagonal(side)
  truth <- 1 + c(outer(sin(seq_len(side) / 7), cos(seq_len(side) / 11)))
  list(
    train = data.frame(id = seq_along(truth), y = rpois(side^2, exp(truth))),
    neighbours = Matrix::kronecker(line, unit) + Matrix::kronecker(unit, line),
    truth = truth
  )
}

# A field at 200 stations that keeps four fifths of itself from day to day. A tenth is `new`.
station_readings <- function(days) {
  stations <- data.frame(east = runif(200), north = runif(200))
  distances <- 9 * as.matrix(dist(stations))
  shocks <- matrix(rnorm(200 * days), days) %*% chol((1 + distances) * exp(-distances))
  data <- merge(data.frame(day = seq_len(days)), stations)
  truth <- c(stats::filter(0.6 * shocks, 0.8, "recursive"))
  data$y <- truth + rnorm(length(truth), sd = 0.5)
  is_new <- runif(length(truth)) < 0.1
  list(train = data[!is_new, ], new = data[is_new, ], truth = truth[is_new])
}

# Noise smoothed twice is nearly a Matern 3/2 process, here with a length scale of 50.
smooth_series <- function(count) {
  smooth <- function(values) c(stats::filter(values, exp(-sqrt(3) / 50), "recursive"))
  signal <- smooth(smooth(rnorm(count)))
  data.frame(time = seq_len(count), y = signal / sd(signal) + rnorm(count, sd = 0.5))
}

# A sum of up to three curves, each of one input.
curves <- function(count, width) {
  inputs <- data.frame(matrix(runif(width * (count + 2000)), ncol = width))
  names(inputs) <- paste0("X", seq_len(width))
  shapes <- list(function(x) sin(12 * x), function(x) exp(-40 * (x - 0.4)^2), function(x) x^3)
  signal <- Reduce(`+`, Map(function(shape, x) shape(x), shapes[seq_len(width)], inputs))
  inputs$y <- signal + rnorm(length(signal), sd = 0.5)
  list(train = inputs[-(1:2000), ], new = inputs[1:2000, ], truth = signal[1:2000])
}

# Far more columns than rows, of which `used` matter and explain nine tenths of the variance.
wide <- function(count, width, used) {
  inputs <- low_rank(count + 500, width, 0)$values
  signal <- c(scale(inputs[, seq_len(used)] %*% rnorm(used)))
  train <- -(1:500)
  list(
    x = inputs[train, ],
    y = signal[train] + rnorm(count, sd = 1 / 3),
    new = inputs[1:500, ],
    truth = signal[1:500]
  )
}

# R's own, less their last 18 months or 8 quarters.
held_out_series <- function() {
  names <- c(
    "AirPassengers",
    "co2",
    "nottem",
    "UKDriverDeaths",
    "USAccDeaths",
    "ldeaths",
    "UKgas",
    "JohnsonJohnson",
    "austres"
  )
  lapply(mget(names, inherits = TRUE), function(series) {
    count <- if (frequency(series) == 12) 18 else 8
    list(
      past = ts(head(c(series), -count), start(series), frequency = frequency(series)),
      future = tail(c(series), count)
    )
  })
}
