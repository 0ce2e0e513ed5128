# A parameter's coefficients that the rows know loosely, as those of extra zeros often are, have a
# skewed posterior. Sites then give it too short a tail, and so too little uncertainty to the
# functions that move with it. So each loose combination is integrated over along its own line, and
# the part is given the mean and the variance that are found there.

# A combination is loose if it moves the rows' logits or logarithms by this SD.
least_loose_sd <- 0.15
most_loose_lines <- 8

# That of the flat columns' coefficients, from the rows' own.
flat_information <- function(form, sources, information) {
  slots <- sources$slots
  whole <- matrix(0, length(slots), length(slots))
  for (slot in unique(slots)) {
    unit <- outer(rep(1, sources$count), seq_along(form$has_kernel) == slot)
    weighted <- sources$flat * packed_times(information, unit)[, slots]
    whole[slots == slot, ] <- multiply(sources$flat[, slots == slot, drop = FALSE], weighted, TRUE)
  }
  whole + crossprod(rbind(form$anchors[, seq_along(slots), drop = FALSE], 0 * slots))
}

# A row for each loose combination of the flat coefficients, which is independent of the others and
# has a variance of 1.
loose_lines <- function(form, sources) {
  own <- which(sources$slots > 1)
  root <- t(chol(coefficient_covariance(form$parts[[1]])[own, own]))
  squares <- multiply(sources$flat[, own, drop = FALSE], sources$flat[, own, drop = FALSE], TRUE)
  squares <- squares * outer(sources$slots[own], sources$slots[own], `==`) / sources$count
  spectrum <- eigen(crossprod(root, squares %*% root), symmetric = TRUE)
  loose <- utils::head(which(spectrum$values > least_loose_sd^2), most_loose_lines)
  lines <- matrix(0, length(loose), length(sources$slots))
  lines[, own] <- t(backsolve(t(root), spectrum$vectors[, loose, drop = FALSE]))
  lines
}

# The part with its means moved along the `lines` by the first column of `steps`. Each other column
# is one more direction of its uncertainty. A faint row with a far response pulls without holding.
pulled_part <- function(form, sources, lines, steps) {
  faint <- 1e-3
  part <- form$parts[[1]]
  rows <- placed_rows(form, sources, cbind(faint * lines, steps[, 1] / faint), seq_len(ncol(lines)))
  cells <- append_rows(part$rows, as_cell_rows(with_linear_rows(form, sources, NULL, rows)))
  cells$index <- NULL
  shifts <- if (ncol(steps) > 1) {
    rbind(matrix(0, part$rows$count, ncol(steps) - 1), steps[, -1, drop = FALSE] / faint)
  }
  refit_part(part, cells, "hold", shifts = shifts)
}

# The mean and variance of the place along a `line`. At each step the rest follows as the sites say,
# and then the flat coefficients' mean and spread across the line adjust to the rows.
moments_along <- function(state, data, line) {
  # In log units, and in the sites' SDs.
  depth <- 6
  reach <- 12
  form <- state$form
  means_of <- function(form) function_moments(form, data$sources, part_target(form), FALSE)$means
  form$parts[[1]] <- pulled_part(form, data$sources, rbind(line), cbind(1))
  means <- means_of(state$form)
  moves <- means_of(form) - means
  pairs <- packed_pairs(ncol(moves))
  covariances <- state$at$covariances - moves[, pairs[, 1]] * moves[, pairs[, 2]]
  pulls <- site_pulls(state$sites, moves)
  gradient <- state$sites$gradient - site_pulls(state$sites, means - state$sites$means)
  sources <- data$sources
  anchors <- form$anchors[, seq_along(line), drop = FALSE]
  others <- qr.Q(qr(line), complete = TRUE)[, -1, drop = FALSE]
  root <- crossprod(others, flat_information(form, sources, state$sites$information) %*% others)
  root <- if (ncol(others) > 0) others %*% backsolve(chol(root), diag(ncol(others))) else others
  # The log weight of a step with the flat coefficients moved `across`, and where they go next.
  weigh <- function(step, across) {
    aside <- multiply(sources$flat, across * outer(sources$slots, seq_len(ncol(moves)), `==`))
    at <- list(means = means + step * moves + aside, covariances = covariances)
    score <- score_sites(form, data, at)
    slopes <- gradient - step * pulls
    of_sites <- sum(aside * slopes) + step * sum(moves * (slopes + step * pulls / 2))
    slopes <- colSums(sources$flat * (score$gradient - slopes)[, sources$slots]) -
      c(crossprod(anchors, anchors %*% across))
    information <- crossprod(root, flat_information(form, sources, score$information) %*% root)
    ratios <- if (ncol(root) > 0) eigen(information, TRUE, TRUE)$values else 1
    score$value <- score$value + sum(ratios - 1 - log(ratios)) / 2
    solved <- quietly(c(root %*% solve(information, crossprod(root, slopes)))) %||% 0
    log <- score$value - of_sites - (step^2 + sum((anchors %*% across)^2)) / 2
    list(log = max(log, -Inf, na.rm = TRUE), across = across + solved)
  }
  steps <- 0
  logs <- weigh(0, 0 * line)$log
  for (side in c(-1, 1)) {
    found <- list(across = 0 * line)
    for (step in side * seq_len(reach)) {
      first <- weigh(step, found$across)
      found <- weigh(step, first$across)
      steps <- c(steps, step)
      logs <- c(logs, max(first$log, found$log))
      if (!isTRUE(logs[length(logs)] > max(logs) - depth)) break
    }
  }
  weighted_moments(steps, proportions(exp(logs - max(logs))))
}

with_skew <- function(state, data) {
  form <- state$form
  is_open <- length(form$predictors) > 1 &&
    any(data$sources$slots > 1) &&
    !is.null(form$stack$covariance)
  lines <- if (is_open) loose_lines(form, data$sources)
  if (NROW(lines) == 0) {
    return(form$parts[[1]])
  }
  found <- vapply(
    asplit(lines, 1),
    function(line) unlist(moments_along(state, data, c(line))),
    numeric(2)
  )
  found[, !is.finite(colSums(found))] <- 0
  added <- diag(sqrt(pmax(found[2, ]^2 - 1, 0)), nrow(lines))
  pulled_part(form, data$sources, lines, cbind(found[1, ], added[, diag(added) > 0, drop = FALSE]))
}
