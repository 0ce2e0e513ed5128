# The loop over the sites that R makes: those of rows with several functions, and those of data in
# pieces. The core has the one for a single function's rows in memory (inference/sites.h).

# `sweep(state, step)` moves the sites that share of the way, and gives the next state. Its `change`
# is the log likelihood that a whole step stands for, or NA if it failed. All sites move at once, so
# they can overshoot together: the step is cut while a state `swings`, and one that `has_lost` much
# likelihood is taken back.
settle <- function(state, sweep, tolerance, most) {
  step <- 1
  for (round in seq_len(most)) {
    if (state$change < tolerance) {
      break
    }
    trial <- sweep(state, step)
    if (isTRUE(trial$has_lost) && step > 1e-3) {
      step <- step / 4
      next
    }
    if (is.na(trial$change)) {
      break
    }
    state <- trial
    step <- min(step * if (isTRUE(state$swings)) 0.7 else 1.3, 1)
  }
  state
}
