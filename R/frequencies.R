# Weights that count how often a row was observed. Held out, each of its copies is one observation.

# NULL unless the weights of the active `rows` are frequencies.
frequencies_of <- function(fit, rows) {
  if (is.null(rows$weights) || all(rows$weights == 1)) {
    return(NULL)
  }
  # A share, or successes beside failures, is one observation of several trials.
  is_single_trials <- takes(fit$design, "two_levels") && !has_trials(fit$design) && is_binary(fit)
  if (family_of(fit)$repeats_rows || is_single_trials) rows$weights
}

one_copy_of <- function(fit, rows) {
  if (!is.null(frequencies_of(fit, rows))) {
    rows$weights <- NULL
  }
  rows
}

# From the function given the other rows, to the function given a row's other copies too. `at` has
# the first, and the `response` and `noise` of the site that stands for all the copies.
with_other_copies <- function(at, frequencies) {
  kept <- pmax(1 - 1 / frequencies, 0) / at$noise
  # A row that alone determines a coefficient has nothing from the others.
  is_alone <- is.na(at$variance)
  share <- ifelse(is_alone, ifelse(kept > 0, 1, NA), kept * at$variance / (1 + kept * at$variance))
  at$mean <- ifelse(is_alone, share * at$response, at$mean + share * (at$response - at$mean))
  at$variance <- ifelse(is_alone, share / kept, at$variance / (1 + kept * at$variance))
  at
}

# Folds that deal out the copies in turn, as they would the rows of the data in long form. Each has
# the weights of its rows, too.
folds_of_copies <- function(frequencies, count) {
  ends <- cumsum(frequencies)
  lapply(seq_len(count), function(fold) {
    held <- (ends - fold) %/% count - (ends - frequencies - fold) %/% count
    copies_held_out(frequencies, held, held)
  })
}

# `held` of each row's copies are left out of training, and stand for `scored` of them.
copies_held_out <- function(frequencies, held, scored) {
  left <- frequencies - held
  list(
    train = which(left > 0),
    test = which(scored > 0),
    weights = list(train = left[left > 0], test = scored[scored > 0])
  )
}

# The rows on one `side` of a split.
split_rows <- function(rows, split, side) {
  own <- subset_rows(rows, seq_len(rows$count)[split[[side]]])
  own$weights <- split$weights[[side]] %||% own$weights
  own
}

# What each row of a table of scores counts for.
table_weights <- function(table) table[["weight"]] %||% rep(1, nrow(table))
