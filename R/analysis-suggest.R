#' Suggest where to observe next
#'
#' Picks a batch one point at a time. Each pick is then treated as known, at its predicted value and
#' without noise, which removes the variance near it and so keeps the batch from crowding together.
#' Picks also keep a fifth of the spacing that `n` points would have if spread evenly.
#'
#' `"variance"` picks the largest epistemic variance \eqn{\sigma^2}{sigma^2}. `"min"` and `"max"`
#' pick the largest expected improvement \eqn{\sigma (z \Phi(z) + \phi(z))}{sigma (z pnorm(z) +
#' dnorm(z))}, where \eqn{z \sigma}{z sigma} is how far the mean beats the best fitted value so far.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param candidates A data frame, or a matrix for a fit to one. Incomplete rows are never picked,
#'   nor, if there is no noise, points that were measured.
#' @param n An integer: the number of points.
#' @param goal A string: `"variance"`, `"min"` or `"max"`.
#' @param lower,upper Named numeric vectors, or lists for dates: without `candidates`, the corners
#'   of a box to search. By default it is the training range. A factor may take any of its levels.
#' @return `n` rows of `candidates` or of the box, in the order picked.
#' @references Jones, D. R., Schonlau, M. and Welch, W. J. (1998). Efficient global optimization of
#'   expensive black-box functions. *Journal of Global Optimization*, 13, 455--492.
#' @concept Bayesian optimisation
#' @concept Bayesian optimization
#' @concept expected improvement
#' @concept active learning
#' @concept design of experiments
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' suggest_points(fit, data.frame(speed = 4:30), n = 3)
#' suggest_points(fit, lower = c(speed = 10), upper = c(speed = 30), n = 2, goal = "max")
#' @export
suggest_points <- function(
  fit,
  candidates = NULL,
  n = 1,
  goal = c("variance", "min", "max"),
  lower = NULL,
  upper = NULL
) {
  fit <- open_regression(fit)
  n <- check_count(n, "n")
  goal <- check_choice(goal, c("variance", "min", "max"), "goal")
  check_one_function(fit)
  if (is.null(candidates)) {
    return(suggest_in_box(fit, n, goal, lower, upper))
  }
  if (!is.null(lower) || !is.null(upper)) {
    abort("Give either `candidates`, or `lower` and `upper`, not both.")
  }
  chosen <- pick_candidates(fit, candidates, n, goal)
  if (is.list(candidates) && !is.data.frame(candidates)) {
    lapply(candidates, take_rows, chosen)
  } else {
    take_rows(candidates, chosen)
  }
}

# The share of an even spacing that picks keep between them.
least_spacing <- 0.2

# A row for each candidate: the columns that vary, each with a range of 1.
unit_places <- function(fit, rows) {
  places <- do.call(cbind, lapply(unname(rows$values[input_labels(fit$design)]), unclass))
  spans <- apply(places, 2, function(column) diff(range(column)))
  scale_columns(places[, spans > 0, drop = FALSE], 1 / spans[spans > 0])
}

# The numbers of the rows.
pick_candidates <- function(fit, candidates, n, goal) {
  query <- new_query(fit, candidates, list(noisy = FALSE, link = TRUE))
  check_rule(
    n <= query$rows$count,
    n,
    "n",
    paste("at most the number of complete candidates,", query$rows$count)
  )
  keys <- noise_free_keys(fit, query$rows, n)
  closed <- keys %in% attr(keys, "measured")
  at <- predictive_moments(answer_query(fit, query, "variance"))
  at$variance <- at$epistemic
  sign <- if (goal == "min") -1 else 1
  best <- if (goal != "variance") {
    training_rows(fit, "`fitted()`")
    max(sign * stats::predict(fit, type = "link"), na.rm = TRUE)
  }
  # Once a model of finite rank is pinned down, this leaves something to tell candidates apart by.
  nugget <- 1e-8 * max(at$variance) + 1e-300
  explained <- matrix(0, query$rows$count, 0)
  picked <- integer()
  places <- if (n > 1) unit_places(fit, query$rows)
  crowded <- logical(query$rows$count)
  repeat {
    variance <- pmax(at$variance - rowSums(explained^2), 1e-6 * nugget)
    merit <- if (goal == "variance") {
      variance
    } else {
      log_improvement(sign * at$mean - best, sqrt(variance))
    }
    pick <- which.max(replace(merit, closed | crowded & !all(closed | crowded), NA))
    closed <- closed | keys == keys[pick]
    picked <- c(picked, pick)
    if (length(picked) == n) {
      break
    }
    squares <- rowSums((places - rep(places[pick, ], each = nrow(places)))^2)
    crowded <- crowded | squares < (least_spacing / n^(1 / ncol(places)))^2
    best <- max(best, sign * at$mean[pick])
    covariances <- covariances_with(fit, query, pick) - c(explained %*% explained[pick, ])
    explained <- cbind(explained, covariances / sqrt(variance[pick] + nugget))
  }
  row_index(query$rows)[picked]
}

# Without noise a second measurement tells nothing, so candidates that are alike share a key, and
# those of the training rows are `measured`. With noise each candidate has its own.
noise_free_keys <- function(fit, candidates, n) {
  if (!is_held_at_zero(fit$noise) && !isTRUE(fit$model$noise_free)) {
    return(seq_len(candidates$count))
  }
  # A grid made in another way differs in its last digits.
  keys <- row_keys(fit, candidates, 14)
  measured <- row_keys(fit, active_rows(fit$rows %||% fit$design$sample), 14)
  left <- length(setdiff(keys, measured))
  check_rule(n <= left, n, "n", paste("at most the number of candidates not yet measured,", left))
  structure(keys, measured = measured)
}

# In logs, as the improvement underflows far from the best value.
log_improvement <- function(gain, sd) {
  z <- gain / sd
  near <- pmax(z, -8)
  log(sd) +
    ifelse(
      z < -8,
      stats::dnorm(z, log = TRUE) - log(z^2 + 3),
      log(near * stats::pnorm(near) + stats::dnorm(near))
    )
}

# One column of the joint covariance.
covariances_with <- function(fit, query, pick) {
  query$target$sums <- cbind((seq_len(query$rows$count) == pick) + 0)
  posterior_of(fit, query$rows, query$target, "with_sum")$covariance[-1]
}
