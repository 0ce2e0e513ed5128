# What the shared layers ask of a regression's posterior, over all of its components.

# The predictive distribution of each of the fit's active `rows` given the others, with the share of
# its site's variance that is `noise`. Without a row, each component loses what that row told of it.
# Of a row that was observed several times, one copy is left out.
leave_one_out <- function(fit, rows) UseMethod("leave_one_out", held_as(fit))

#' @export
leave_one_out.default <- function(fit, rows) {
  parts <- map_components(fit, function(part, k) {
    model <- part$model
    known <- if (keeps_rows(model$method)) model$posterior
    data <- conditioning_rows(part, rows, known, model$sites)
    core(core_assess, held_model(part, known), data, "left_out")
  })
  at <- gather_components(parts)
  noise_shares <- at$noise / (at$noise + at$variance)
  frequencies <- frequencies_of(fit, rows)
  if (!is.null(frequencies)) {
    at <- with_other_copies(at, frequencies)
  }
  at$mean <- at$mean + offset_of(fit$design, rows)
  noise <- if (has_exact_sites(fit$model$family)) {
    at$noise
  } else {
    predictive_noise(fit, one_copy_of(fit, rows))
  }
  predictive <- predictive_for(fit, without_runaways(fit, at[c("mean", "variance")]), noise)
  predictive <- with_ceiling(predictive, fit, offset_of(fit$design, rows))
  noise_share <- over_components(predictive, noise_shares)
  if (is_integrated(fit)) {
    logs <- -respond(predictive, "log_density", outcomes_of(fit$design, one_copy_of(fit, rows)))
    logs <- matrix(replace(logs, is.na(logs), 0), rows$count)
    logs <- logs + rep(log(predictive$shares), each = rows$count)
    weights <- exp(logs - row_maxima(logs))
    predictive$shares <- weights / rowSums(weights)
  }
  c(predictive, list(noise_share = noise_share))
}

# Lists of vectors, as one list of matrices with a column for each.
gather_components <- function(parts) {
  if (length(parts) == 1) {
    return(parts[[1]])
  }
  lapply(stats::setNames(nm = names(parts[[1]])), function(name) {
    do.call(cbind, lapply(parts, `[[`, name))
  })
}

# The `mean` of a target at some complete rows, less the offsets, with a column for each component;
# and what is `wanted` with it: nothing ("mean"), their "variance", or the whole mixture's
# "covariance". Or else, `target$draws` columns of "draws". If the target has a matrix of `sums`,
# with a row for each row, those stand in for the rows; but "with_sum" gives the rows' covariances
# with the one sum.
posterior_of <- function(fit, rows, target, wanted) UseMethod("posterior_of", held_as(fit))

#' @export
posterior_of.default <- function(fit, rows, target, wanted) {
  request <- target_request(fit, rows, target)
  request$sums <- target$sums
  is_summed <- !is.null(target$sums) && wanted != "mean"
  answer_all <- function(parts, count = NULL) {
    target$draws <- count
    found <- predict_parts(parts, request, if (is_summed) "with_sums" else wanted, target)
    for (k in seq_along(parts)[any(request$averaged != 0) && !is_exact(fit$model$method)]) {
      found[[k]]$mean <- exactly_centred_mean(parts[[k]], request, target)
    }
    if (is.null(target$sums)) found else lapply(found, summed_posterior, target$sums, wanted)
  }
  answer <- function(part, count = NULL) answer_all(list(part), count)[[1]]
  if (wanted == "draws") {
    draw <- function(part, count) {
      at <- answer(part, count)
      structure(at$mean + at$deviations, scores = at$scores)
    }
    return(list(mean = 0, draws = mixed_draws(fit, target$draws, draw)))
  }
  if (!is_integrated(fit)) {
    return(answer(fit))
  }
  check_memory(
    8 * rows$count * length(component_shares(fit)),
    paste("An integrated fit's prediction at", counted(rows$count, "row")),
    "Predict fewer rows at a time"
  )
  if (wanted %in% c("covariance", "with_sum")) {
    return(mixed_covariance(fit, answer))
  }
  gather_components(map_batches(fit, function(parts, numbers) answer_all(parts)))
}

# From the rows' `mean`, and their `covariance` with the sums.
summed_posterior <- function(at, sums, wanted) {
  mean <- c(at$mean %*% sums)
  switch(
    wanted,
    mean = list(mean = mean),
    variance = list(mean = mean, variance = pmax(colSums(sums * at$covariance), 0)),
    with_sum = list(
      mean = c(mean, at$mean),
      covariance = c(sum(sums * at$covariance), at$covariance)
    ),
    covariance = {
      covariance <- multiply(sums, at$covariance, transpose_left = TRUE)
      list(mean = mean, covariance = (covariance + t(covariance)) / 2)
    }
  )
}

mixed_mean <- function(fit, means) {
  if (is_integrated(fit)) c(means %*% component_shares(fit)) else c(means)
}

coefficient_estimates <- function(fit) UseMethod("coefficient_estimates", held_as(fit))

#' @export
coefficient_estimates.default <- function(fit) {
  averaged_coefficients(fit) %||% mixed_mean(fit, by_component(fit, coefficient_means))
}

# Over the components, if the search had the rows' summary at hand to average them; else NULL.
averaged_coefficients <- function(fit) {
  mixed <- if (is_integrated(fit)) .subset2(fit, "model")$posterior$mixed_coefficients
  if (!is.null(mixed)) coefficient_means(fit, mixed)
}

# Of all the classes, if there are several.
coefficient_covariance <- function(fit) UseMethod("coefficient_covariance", held_as(fit))

#' @export
coefficient_covariance.default <- function(fit) {
  read <- function(part) {
    means <- coefficient_means(part)
    list(
      mean = replace(means, is.na(means), 0),
      covariance = coefficient_uncertainty(part, "covariance")
    )
  }
  if (is_integrated(fit)) mixed_covariance(fit, read)$covariance else read(fit)$covariance
}

# Their `mean` and `variance`, with a column for each component.
coefficient_moments <- function(fit) UseMethod("coefficient_moments", held_as(fit))

#' @export
coefficient_moments.default <- function(fit) {
  gather_components(map_components(fit, function(part, k) {
    list(mean = coefficient_means(part), variance = coefficient_uncertainty(part, "variance"))
  }))
}
