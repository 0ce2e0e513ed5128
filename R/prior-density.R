# A user's log density for a hyperparameter, as a table for the core, whose threads cannot call R.

# The `table` of the logarithm's density, about the middle of its 95% `limits`; and the bounds of
# its support, within those of the estimated() `value`.
tabulate_prior <- function(value, name) {
  # The table reaches this far below the top, for data that contradict the prior.
  depth <- 200
  ends <- log(c(max(1e-30, min(value$lower %||% 0)), min(1e30, max(value$upper %||% Inf))))
  logs <- seq(ends[1], ends[2], length.out = 4001)
  support <- c(0, Inf)
  for (round in 1:2) {
    densities <- prior_densities(value$prior, exp(logs), name) + logs
    check_rule(
      any(densities > -Inf),
      -Inf,
      name,
      "given a `prior` that is finite somewhere within its bounds"
    )
    kept <- range(which(densities > max(densities) - depth))
    beyond <- pmin(pmax(kept + c(-1, 1), 1), length(logs))
    support[densities[beyond] == -Inf] <- exp(logs[kept])[densities[beyond] == -Inf]
    if (round == 1) {
      is_open <- densities[c(1, length(logs))] > max(densities) - 5 & abs(ends) >= log(1e30)
      if (any(is_open)) {
        abort(
          "`",
          name,
          "` must be given a `prior` with a finite mass, or else ",
          ticked(c("lower", "upper")[is_open]),
          " to cut it off."
        )
      }
      logs <- seq(logs[beyond[1]], logs[beyond[2]], length.out = 1501)
    }
  }
  logs <- logs[kept[1]:kept[2]]
  densities <- pmax(densities[kept[1]:kept[2]] - max(densities), -depth)
  mass <- cumsum(exp(densities))
  limits <- logs[1 + findInterval(c(0.025, 0.975) * max(mass), mass)]
  check_rule(limits[1] < limits[2], exp(limits[1]), name, "given a `prior` with some spread")
  list(
    table = cbind(
      logs - mean(limits),
      densities - log(max(mass) * (logs[2] - logs[1])),
      deparse.level = 0
    ),
    limits = exp(limits),
    lower = pmax(value$lower %||% 0, support[1]),
    upper = pmin(value$upper %||% Inf, support[2])
  )
}

# One at a time, since a function with `if` in it takes no vector.
prior_densities <- function(density, values, name) {
  found <- explain_errors(
    suppressWarnings(vapply(values, density, 0)),
    "The `prior` of `",
    name,
    "` must give one log density for a number"
  )
  replace(found, !is.finite(found), -Inf)
}
