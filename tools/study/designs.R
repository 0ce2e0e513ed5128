# Where a job's rows lie. A design draws `count` values of an input on [0, 1], and gives the chances
# of a factor's levels. It may repeat rows, and `needs` a family whose response can be zero.

new_design <- function(
  input = runif,
  chances = function(levels) rep(1, levels),
  repeats = 1,
  needs_zeros = FALSE
) {
  list(input = input, chances = chances, repeats = repeats, needs_zeros = needs_zeros)
}

designs <- list(
  even = new_design(function(count) sample(ppoints(count))),
  random = new_design(),
  clustered = new_design(function(count) {
    centres <- sample(seq(0.1, 0.9, by = 0.1), 5)
    centres[rep_len(1:5, count)][sample(count)] + 0.2 * (rbeta(count, 12, 12) - 0.5)
  }),
  unbalanced = new_design(
    function(count) rbeta(count, 1, 4),
    function(levels) rlnorm(levels, sdlog = 1.5)
  ),
  repeated = new_design(repeats = 4),
  gaps = new_design(function(count) {
    x <- runif(count, 0, 0.6)
    x + 0.4 * (x > runif(1, 0.15, 0.45))
  }),
  zeros = new_design(needs_zeros = TRUE),
  rare = new_design(needs_zeros = TRUE)
)

# The makers of a job's columns. Each column holds the rows to fit, then new rows inside the data,
# gaps included, and then new rows beyond: up to a tenth of the range further, or in new groups.
column_makers <- function(design, rows, new_rows) {
  distinct <- ceiling(rows / design$repeats)
  source_row <- rep_len(seq_len(distinct), rows)
  list(
    distinct = distinct,
    number = function() {
      x <- design$input(distinct)
      x <- (x - min(x)) / diff(range(x))
      c(x[source_row], runif(new_rows), runif(new_rows, 1, 1.1))
    },
    factor = function(levels, has_new_levels = FALSE) {
      # Every level is seen, and twice if the rows allow it.
      sure <- rep_len(seq_len(levels), min(distinct, 2 * levels))
      rest <- sample(levels, distinct - length(sure), TRUE, design$chances(levels))
      beyond <- if (has_new_levels) levels + seq_len(new_rows) else sample(levels, new_rows, TRUE)
      factor(c(sample(c(sure, rest))[source_row], sample(levels, new_rows, TRUE), beyond))
    }
  )
}
