# Terms on areas, on a tree, and in space by time, as in terms.R. They have no peer and no sampler.

# A square map, with an island after it.
lattice_map <- function(side) {
  places <- as.matrix(expand.grid(seq_len(side), seq_len(side)))
  unname(as.matrix(dist(rbind(places, -9)))) == 1
}

term_areas <- function(plan) {
  side <- floor(log_uniform(1, 3, max(3.5, min(25, sqrt(plan$make$distinct)))))
  touching <- lattice_map(side)[1:side^2, 1:side^2]
  spectrum <- eigen(diag(rowSums(touching)) - touching, symmetric = TRUE)
  root <- t(t(spectrum$vectors) / sqrt(abs(spectrum$values)))[, -side^2]
  smooth <- c(root %*% rnorm(side^2 - 1) / exp(mean(log(rowSums(root^2))) / 2), rnorm(1))
  spatial <- runif(1, 0.2, 0.9)
  effects <- if (plan$is_draw) {
    sqrt(spatial) * smooth + sqrt(1 - spatial) * rnorm(side^2 + 1)
  } else {
    c(outer(ppoints(side), ppoints(side), pick(fixed_surfaces)), 0)
  }
  a <- 1 + round(side^2 * pmin(plan$make$number(), 1))
  part <- list(
    label = "k_graph({a})",
    values = plan$sd * effects[a],
    parameters = c(sd = plan$sd, spatial = spatial)
  )
  ours <- sprintf("k_graph({a}, lattice_map(%d))", side)
  new_term(plan, list(a = a), ours = ours, parts = list(part))
}

# The root of the precision of a tree in which each level has half of its parent's effect.
tree_root <- function(count) {
  root <- diag(c(1, rep(1 / sqrt(0.75), count - 1)))
  root[cbind(2:count, 2:count %/% 2)] <- -0.5 / sqrt(0.75)
  `colnames<-`(root, seq_len(count))
}

term_tree <- function(plan) {
  count <- floor(log_uniform(1, 8, max(9, min(600, plan$make$distinct / 2))))
  effects <- solve(tree_root(count), (if (plan$is_draw) rnorm else pick(fixed_effects))(count))
  a <- 1 + round((count - 1) * plan$make$number() / 1.1)
  part <- list(label = "k_known({a})", values = plan$sd * effects[a], parameters = c(sd = plan$sd))
  ours <- sprintf("k_known({a}, precision = crossprod(tree_root(%d)))", count)
  new_term(plan, list(a = a), ours = ours, parts = list(part))
}

# Readings at some of the stations on each day. Those beyond the data are forecasts.
term_stations <- function(plan) {
  count <- floor(log_uniform(1, 4, max(5, min(60, sqrt(plan$make$distinct)))))
  days <- ceiling(min(400, 1.3 * plan$make$distinct / count))
  at <- matrix(runif(2 * count), count)
  station <- as.integer(plan$make$factor(count))
  day <- round(days * plan$make$number())
  scales <- c(log_uniform(1, 0.2, 0.7), log_uniform(1, 1, 2 + days / 5))
  values <- if (plan$is_draw) {
    root <- chol(matern(as.matrix(dist(at)) / scales[1]) + diag(1e-9, count))
    kept <- exp(-1 / scales[2])
    shocks <- matrix(rnorm(count * (max(day) + 1)), ncol = count) %*% root
    shocks[-1, ] <- sqrt(1 - kept^2) * shocks[-1, ]
    stats::filter(shocks, kept, "recursive")[cbind(day + 1, station)]
  } else {
    pick(fixed_surfaces)(at[station, 1], at[station, 2]) * pick(fixed_cycles)(day / scales[2] / 8)
  }
  part <- list(
    label = "k_matern({east}, {north}) * k_matern({day})",
    values = plan$sd * values,
    parameters = c(sd = plan$sd, lengthscale = scales[1], lengthscale = scales[2])
  )
  new_term(
    plan,
    list(east = at[station, 1], north = at[station, 2], day = day),
    ours = "k_matern({east}, {north}, ard = FALSE) * k_matern({day}, nu = 1 / 2)",
    parts = list(part)
  )
}

term_makers <- c(term_makers, areas = term_areas, tree = term_tree, stations = term_stations)
term_weights <- c(term_weights, 1, 1, 1)
term_sets <- rep(c("first", "further"), c(length(term_makers) - 3, 3))
