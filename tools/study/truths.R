# True functions on [0, 1] and a little beyond, each with an SD of about 1. They share no code with
# the package. A draw is made on a fine grid by Fourier's transform, and read between its points.

# A stationary field on a ring or a torus, from the power at each of its frequencies.
draw_field <- function(power) {
  noise <- complex(real = rnorm(length(power)), imaginary = rnorm(length(power)))
  Re(fft(sqrt(power / sum(power)) * noise))
}

frequency_numbers <- function(points) pmin(seq_len(points) - 1, points + 1 - seq_len(points))

# `field` at `turns` of its ring.
read_ring <- function(field, turns) {
  approx(seq(0, 1, length.out = length(field) + 1), c(field, field[1]), turns %% 1)$y
}

# The ring is long enough that the ends of the data do not meet.
ring_length <- 4

# Matern with nu = 5/2, whose spectrum is Student's t.
draw_curve <- function(lengthscale) {
  angles <- 2 * pi * frequency_numbers(8192) / ring_length
  field <- draw_field((5 + (lengthscale * angles)^2)^-3)
  function(x) read_ring(field, x / ring_length)
}

draw_cycle <- function(lengthscale) {
  harmonics <- pmin(frequency_numbers(2048), 50)
  field <- draw_field(besselI(1 / lengthscale^2, harmonics, expon.scaled = TRUE))
  function(turns) read_ring(field, turns)
}

draw_surface <- function(lengthscales) {
  points <- 512
  angles <- 2 * pi * frequency_numbers(points) / ring_length
  squares <- outer((lengthscales[1] * angles)^2, (lengthscales[2] * angles)^2, `+`)
  field <- draw_field((5 + squares)^-3.5)
  function(x, z) {
    at <- cbind(x, z) * points / ring_length
    corner <- floor(at)
    part <- function(right, up) {
      shares <- abs(sweep(at - corner, 2, 1 - c(right, up)))
      shares[, 1] * shares[, 2] * field[sweep(corner, 2, 1 + c(right, up), `+`)]
    }
    part(0, 0) + part(0, 1) + part(1, 0) + part(1, 1)
  }
}

# Shapes that no stationary kernel would draw, and plain ones that it draws only in a limit.
fixed_curves <- list(
  line = function(x) 3.5 * (x - 0.5),
  bowl = function(x) 13 * (x - 0.5)^2 - 1.1,
  wave = function(x) 1.4 * sinpi(3 * x),
  peak = function(x) 3.2 * exp(-((x - 0.6) / 0.1)^2) - 0.6,
  plateau = function(x) 1.1 * tanh(12 * (x - 0.4)) - 0.2,
  kink = function(x) 5 * pmax(x - 0.35, 0) - 1,
  chirp = function(x) 1.4 * sinpi(5 * x^2)
)

fixed_cycles <- list(
  sine = function(turns) 1.4 * sinpi(2 * turns),
  rush = function(turns) 3.2 * exp(3 * cospi(2 * turns) - 3) - 0.8
)

fixed_surfaces <- list(
  saddle = function(x, z) 12 * (x - 0.5) * (z - 0.5),
  hill = function(x, z) 4 * exp(-((x - 0.4)^2 + (z - 0.6)^2) / 0.06) - 0.7,
  ridge = function(x, z) 1.4 * sinpi(1.5 * (x + z))
)

# Random effects that are not normal: skewed, or of two kinds.
fixed_effects <- list(
  skewed = function(count) sample(qgamma(ppoints(count), 3) - 3) / sqrt(3),
  split = function(count) sample(rep_len(c(-1, 1), count))
)

pick <- function(choices, weights = NULL) choices[[sample(length(choices), 1, prob = weights)]]

log_uniform <- function(count, lower, upper) exp(runif(count, log(lower), log(upper)))
