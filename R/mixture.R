# A fit that is integrated over its hyperparameters. Its `model$mixture` has the components'
# `shares` and their hyperparameters; the rest of the model is the fit at the evidence's maximum.
# Each component is a plugged-in fit, whose posterior is made when it is needed.

# A sample's weights are reported if they rest on fewer points than this.
least_effective_points <- 8
# The standard normal scores of a mixture's `quantiles`.
quantile_scores <- c(-2.8, stats::qnorm(0.025), -1, 0, 1, stats::qnorm(0.975), 2.8)
# Components are cached up to this many bytes. A fit with a function for each class has a slot for
# each.
most_cached_bytes <- 6e7

check_integrate <- function(integrate) {
  holds <- isTRUE(integrate) || isFALSE(integrate) || identical(integrate, "auto")
  check_rule(holds, integrate, "integrate", "\"auto\", TRUE or FALSE")
  integrate
}

# What the core reads. Fits from before there was a choice have none, and plug in.
core_integrate <- function(integrate) {
  if (!isFALSE(integrate %||% FALSE)) list(always = isTRUE(integrate))
}

mixture_of <- function(fit) .subset2(fit, "model")$mixture

is_integrated <- function(fit) !is.null(mixture_of(fit))

# The core's mixture as it is stored, or NULL.
new_mixture <- function(found, family) {
  if (is.null(found$shares)) {
    return(NULL)
  }
  gathered <- function(name) {
    own <- found$likelihoods
    if (length(own) > 0 && !is.null(own[[1]][[name]])) do.call(cbind, lapply(own, `[[`, name))
  }
  if (has_exact_sites(family)) {
    found$noise_sd <- unlist(lapply(found$likelihoods, `[[`, "sd"), use.names = FALSE)
  } else if (length(parameters <- gathered("parameters")) > 0) {
    found <- with_own_parameters(found, family, parameters)
  }
  found$noise_coefficients <- gathered("coefficients")
  found$likelihoods <- NULL
  found$is_student <- found$is_student %||% if (!is.null(found$varied)) TRUE
  found$first_shares <- found$shares
  found
}

with_own_parameters <- function(mixture, family, values) {
  if (families[[family]]$has_noise) {
    mixture$noise_sd <- c(values)
  } else {
    mixture$parameters <- values
  }
  mixture
}

# A linear model's one likelihood parameter is integrated over by Gauss-Hermite quadrature, which
# fades out from 25 rows to 50. The model's shifts stand for what is left of its uncertainty.
with_parameter_nodes <- function(fit, limits) {
  model <- fit$model
  asked <- core_integrate(model$settings$integrate)
  share <- if (isTRUE(asked$always)) 1 else min(2 - model$count / 25, 1)
  error <- fit$noise$error
  if (
    is.null(asked) ||
      is_classical(fit) ||
      share <= 0 ||
      !isTRUE(error > 0) ||
      !learns_likelihood(fit)
  ) {
    return(fit)
  }
  mixture <- model$mixture %||% list(shares = 1)
  picked <- rep(seq_along(mixture$shares), each = 3)
  # An error this large belongs to a parameter that has run to where it no longer matters.
  at <- function(scores) {
    pmin(pmax(likelihood_parameters(fit) * exp(scores * min(error, 2)), limits$lower), limits$upper)
  }
  mixture$shares <- mixture$first_shares <- mixture$shares[picked] * c(1, 4, 1) / 6
  mixture$prior_sd <- mixture$prior_sd[picked]
  mixture$relevances <- mixture$relevances[, picked, drop = FALSE]
  mixture$quantiles <- rbind(utils::head(mixture$quantiles, -1), at(quantile_scores))
  nodes <- rep_len(at(share * sqrt(3) * (-1:1)), length(picked))
  fit$model$mixture <- with_own_parameters(mixture, model$family, rbind(nodes, deparse.level = 0))
  fit$model$shifts <- if (share < 1) sqrt(1 - share^2) * model$shifts
  fit$model$parameter_root <- if (share < 1) sqrt(1 - share^2) * model$parameter_root
  fit
}

integration_note <- function(found) {
  if (isTRUE(found$effective < least_effective_points)) {
    paste0(
      "The integration over the hyperparameters rests on few points (",
      signif(found$effective, 2),
      "), so intervals may be too narrow. Hold some of them, or narrow their priors."
    )
  }
}

component_noise <- function(noise, mixture, k) {
  noise$sd <- mixture$noise_sd[k] %||% noise$sd
  if (!is.null(mixture$parameters)) {
    noise$parameters <- mixture$parameters[, k]
  }
  if (length(mixture$noise_coefficients) > 0) {
    noise$coefficients <- mixture$noise_coefficients[, k]
  }
  noise
}

# The `relevances` are of the mixture's columns. Those of factors scale the root that mixes them.
basis_with_relevances <- function(basis, mixture, relevances) {
  mixed <- if (!is.null(mixture$root)) basis$kept[basis$mixed]
  own <- match(mixture$columns, mixed, 0) == 0 & relevances > 0
  basis$kept <- sort(c(mixture$columns[own], mixed))
  basis$scale <- replace(
    rep(1, length(basis$kept)),
    match(mixture$columns[own], basis$kept),
    (mixture$scale * relevances)[own]
  )
  if (!is.null(mixed)) {
    basis$mixed <- match(mixed, basis$kept)
    basis$root <- scale_columns(
      mixture$root,
      c(0, relevances)[1 + match(mixed, mixture$columns, 0)]
    )
  }
  basis
}

# Without its posterior.
component_of <- function(fit, k) {
  model <- fit$model
  mixture <- model$mixture
  model$parameter_root <- parameter_root(fit)
  model$mixture <- model$posterior <- NULL
  if (!is.null(mixture$values)) {
    model$covariance$values <- mixture$values[, k]
  }
  model$prior_sd <- mixture$prior_sd[k] %||% model$prior_sd
  if (!is.null(mixture$relevances)) {
    model$shifts <- NULL
    model$relevances <- replace(0 * model$relevances, mixture$columns, mixture$relevances[, k])
    model$basis <- basis_with_relevances(model$basis, mixture, mixture$relevances[, k])
  }
  fit$model <- model
  fit$noise <- component_noise(fit$noise, mixture, k)
  fit
}

# The rows that the components are conditioned on, which are none where a summary stands for them.
mixture_rows <- function(fit) {
  mixture <- mixture_of(fit)
  rows <- mixture$rows %||% active_rows(fit$rows %||% fit$design$sample)
  if (is.null(mixture$summary)) rows else subset_rows(rows, integer())
}

# Calls `visit(component, k)` for those `chosen`, each with its posterior.
map_components <- function(fit, visit, chosen = seq_along(mixture_of(fit)$shares)) {
  if (!is_integrated(fit)) {
    return(list(visit(fit, 1L)))
  }
  map_batches(fit, function(parts, numbers) Map(visit, parts, numbers), chosen)
}

# Joins the lists from `visit(components, numbers)`, which gets as many at once as would be cached.
map_batches <- function(fit, visit, chosen = seq_along(mixture_of(fit)$shares)) {
  key <- .subset(fit, sealed_fields)
  slot <- paste0("class", key$model$slot)
  cache <- cache_of(fit)
  if (!identical(key, cache$slots[[slot]]$key)) {
    if (is.null(key$model$slot)) {
      cache$slots <- list()
    }
    cache$slots[[slot]] <- list(
      key = key,
      parts = vector("list", length(mixture_of(fit)$shares)),
      each = as.double(utils::object.size(key$model[c("posterior", "sites")]))
    )
  }
  cached <- cache$slots[[slot]]$parts
  bytes <- cache$slots[[slot]]$each
  size <- max(most_cached_bytes %/% bytes, 1)
  answers <- lapply(seq_len(ceiling(length(chosen) / size)), function(batch) {
    numbers <- chosen[seq.int((batch - 1) * size + 1, min(batch * size, length(chosen)))]
    parts <- cached[numbers]
    is_new <- lengths(parts) == 0
    if (any(is_new)) {
      parts[is_new] <- conditioned_components(fit, numbers[is_new])
      added <- bytes * sum(is_new)
      total <- sum(unlist(lapply(cache$slots, `[[`, "bytes")), added)
      if (total <= most_cached_bytes && identical(key, cache$slots[[slot]]$key)) {
        cache$slots[[slot]]$parts[numbers] <- parts
        cache$slots[[slot]]$bytes <- sum(cache$slots[[slot]]$bytes, added)
      }
    }
    visit(parts, numbers)
  })
  do.call(c, answers)
}

conditioned_components <- function(fit, numbers) {
  mixture <- mixture_of(fit)
  model <- fit$model
  rows <- mixture_rows(fit)
  known <- if (!is.null(mixture$summary)) mixture["summary"]
  is_same <- isTRUE(mixture$holds_sites) && is.null(model$parameter_root %||% model$site_shifts)
  if (is_same && sums_serve_any_kernel(model$method)) {
    rows <- subset_rows(rows, integer())
    known <- model$posterior["sums"]
  }
  holds_sites <- is_same && rows$count %in% c(0, length(model$sites$precisions))
  method <- held_method(fit)
  parts <- lapply(numbers, component_of, fit = unclass(fit))
  condition <- function(own) {
    held <- function(part) c(held_model(part, known, method), holds_sites = holds_sites)
    core(core_condition, lapply(own, held), conditioning_rows(own[[1]], rows, NULL, model$sites))
  }
  # A noise that changes with the inputs gives each component its own weights.
  together <- if (length(mixture$noise_coefficients) > 0) lapply(parts, list) else list(parts)
  with_own <- function(part, found) {
    part$model <- with_posterior(part$model, found, model$count)
    part$model$sites <- found$sites %||% model$sites
    `class<-`(part, oldClass(fit))
  }
  Map(with_own, parts, do.call(c, lapply(together, condition)))
}

component_shares <- function(fit) mixture_of(fit)$shares %||% 1

# A vector for each component, side by side.
by_component <- function(fit, read) {
  do.call(cbind, map_components(fit, function(part, k) read(part)))
}

# Of all the components together, from `read(component)`, which gives a `mean` and a `covariance`.
# Only one covariance is held at a time.
mixed_covariance <- function(fit, read) {
  shares <- component_shares(fit)
  total <- new.env(parent = emptyenv())
  means <- do.call(
    cbind,
    map_components(fit, function(part, k) {
      own <- read(part)
      total$within <- (total$within %||% 0) + shares[k] * own$covariance
      own$mean
    })
  )
  apart <- scale_columns(means - c(means %*% shares), sqrt(shares))
  between <- if (is.matrix(total$within)) outer_square(apart) else c(apart %*% apart[1, ])
  list(mean = means, covariance = total$within + between)
}

# `count` columns, each from a random component. `draw(component, count)` gives some from one.
mixed_draws <- function(fit, count, draw) {
  shares <- component_shares(fit)
  from <- if (is_integrated(fit)) {
    sample.int(length(shares), count, TRUE, shares)
  } else {
    rep(1L, count)
  }
  counts <- tabulate(from)
  draws <- map_components(fit, function(part, k) draw(part, counts[k]), which(counts > 0))
  in_order <- function(parts) do.call(cbind, parts)[, order(order(from)), drop = FALSE]
  structure(in_order(draws), from = from, scores = in_order(lapply(draws, attr, "scores")))
}

# The mixture of a fit whose rows have changed since `before`, weighted by what they now say.
reweighted <- function(fit, before) {
  if (!is_integrated(fit)) {
    return(fit)
  }
  evidence <- function(fit) c(by_component(fit, function(part) part$model$log_evidence))
  logs <- log(mixture_of(fit)$shares) - evidence(before) + evidence(fit)
  fit$model$mixture$shares <- proportions(exp(logs - max(logs)))
  fit
}

# Whether new rows have left so few components that count, that the posterior may lie beyond them.
is_outgrown <- function(fit) {
  mixture <- mixture_of(fit)
  !is.null(mixture) && sum(mixture$shares^2 / mixture$first_shares, na.rm = TRUE) > 4
}

with_added_rows <- function(fit, added) {
  mixture <- mixture_of(fit)
  if (!is.null(mixture$summary)) {
    added$weights <- relative_precisions(fit$noise, added)
    if (!is.null(fit$model$sites)) {
      added <- rows_of_sites(fit$design, added, fit$model$sites)
    }
    fit$model$mixture$summary <- merge_summaries(mixture$summary, summarise_rows(fit, added))
  } else if (!is.null(mixture$rows)) {
    fit$model$mixture$rows <- append_rows(mixture$rows, added)
  }
  if (is.null(fit$rows)) {
    fit$model$sites <- NULL
  }
  fit
}
