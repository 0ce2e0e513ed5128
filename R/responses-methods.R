# The results of a fit to several responses, from those of its views.

# Vectors with a value for each row, side by side.
beside_responses <- function(parts) {
  matrix(unlist(parts), ncol = length(parts), dimnames = list(names(parts[[1]]), names(parts)))
}

# Tables, one after another, with a factor `response`.
stack_responses <- function(tables) {
  response <- factor(rep(names(tables), vapply(tables, nrow, 0L)), names(tables))
  columns <- lapply(stats::setNames(nm = names(tables[[1]])), function(name) {
    unlist(lapply(tables, `[[`, name), use.names = FALSE)
  })
  list2DF(c(columns, list(response = response)))
}

cell_names <- function(fit, names) {
  paste0(rep(fit$design$responses, each = length(names)), ":", names, recycle0 = TRUE)
}

# `answer(view, query)` for each response, with that response's noise and scale in the query.
answer_responses <- function(fit, query, answer) {
  map_functions(fit, function(view, k) answer(view, with_noise_and_scale(view, query)))
}

shape_responses <- function(fit, query, type, shape) {
  if (type == "joint") {
    return(shape_joint_responses(fit, query))
  }
  parts <- answer_responses(fit, query, function(view, query) shape_of(view, query, type, shape))
  if (type == "terms") {
    return(parts)
  }
  if (type == "moments") {
    return(stack_responses(parts))
  }
  if (wanted_for(shape) == "mean") {
    return(beside_responses(parts))
  }
  means <- lapply(parts, function(part) if (shape$se.fit) part$fit else part)
  column <- function(name) {
    beside_responses(lapply(means, function(own) stats::setNames(own[, name], rownames(own))))
  }
  c(
    if (shape$interval == "none") {
      list(fit = beside_responses(means))
    } else {
      lapply(c(fit = "fit", lwr = "lwr", upr = "upr"), column)
    },
    if (shape$se.fit) list(se.fit = beside_responses(lapply(parts, `[[`, "se.fit")))
  )
}

# The noise variances over all of a fit's components.
matched_noise <- function(fit, rows) {
  noise <- predictive_noise(fit, rows)
  if (is.matrix(noise)) mixed_mean(fit, noise) else noise
}

noise_sds_at <- function(fit, rows) {
  sqrt(do.call(cbind, map_functions(fit, function(view, k) matched_noise(view, rows))))
}

noise_correlation <- function(fit) `diag<-`(outer_square(noise_root(form_of(fit), fit)), 1)

shape_joint_responses <- function(fit, query) {
  rows <- query$rows
  count <- length(fit$design$responses)
  check_joint_size(count * as.double(rows$count))
  at <- if (rows$count > 0) {
    joint_posterior(form_of(fit), fit, rows, query$target, "covariance")
  } else {
    list(mean = numeric(), covariance = matrix(0, 0, 0))
  }
  at$mean <- at$mean + target_offset(fit, rows, query$target)
  if (query$is_noisy) {
    sds <- c(noise_sds_at(fit, rows))
    at$covariance <- at$covariance +
      outer(sds, sds) * kronecker(noise_correlation(fit), diag(1, rows$count))
  }
  if (!is.null(query$sums)) {
    weights <- kronecker(diag(1, count), dense_sums(query$sums))
    at <- list(
      mean = c(at$mean %*% weights),
      covariance = crossprod(weights, at$covariance %*% weights)
    )
  }
  known <- rep(rep_len(query$known, length(query$names)), count)
  new_mvnormal(
    stats::setNames(fill_rows(at$mean, known), cell_names(fit, query$names)),
    fill_rows(t(fill_rows(at$covariance, known)), known)
  )
}

# A data frame with a matrix for each draw.
simulate_responses <- function(fit, query, noisy) {
  rows <- query$rows
  count <- length(fit$design$responses)
  nsim <- query$target$draws
  check_draws(as.double(rows$count) * count, nsim)
  draws <- if (rows$count > 0) {
    joint_posterior(form_of(fit), fit, rows, query$target, "draws")$draws
  } else {
    matrix(0, 0, nsim)
  }
  root <- if (query$is_noisy) noise_root(form_of(fit), fit)
  sds <- if (query$is_noisy) noise_sds_at(fit, rows)
  transforms <- if (query$is_original) {
    map_functions(fit, function(view, k) response_transform(view))
  }
  one <- function(number) {
    values <- matrix(draws[, number] + target_offset(fit, rows, query$target), rows$count, count)
    if (noisy && query$is_noisy) {
      shared <- multiply(normal_matrix(rows$count, ncol(root)), root, transpose_right = TRUE)
      values <- values +
        sds *
          (shared +
            scale_columns(normal_matrix(rows$count, count), sqrt(pmax(1 - rowSums(root^2), 0))))
    }
    for (k in which(lengths(transforms) > 0)) {
      values[, k] <- original_mean(transforms[[k]], values[, k], if (noisy) 0 else sds[, k]^2)
    }
    values <- if (is.null(query$sums)) {
      fill_rows(values, query$known)
    } else {
      add_up(query$sums, values)
    }
    `dimnames<-`(values, list(query$names, fit$design$responses))
  }
  matrix_frame(lapply(seq_len(nsim), one), make.unique(query$names))
}

matrix_frame <- function(draws, names) {
  structure(
    draws,
    names = paste0("sim_", seq_along(draws)),
    class = "data.frame",
    row.names = names
  )
}

#' @export
posterior_of.woodbury_view <- function(fit, rows, target, wanted) {
  response_posterior(form_of(view_of(fit)$whole), view_of(fit), rows, target, wanted)
}

#' @export
predictive_noise.woodbury_view <- function(fit, rows) {
  response_noise(form_of(view_of(fit)$whole), view_of(fit), rows)
}

# At the rows in which its response was observed.
#' @export
leave_one_out.woodbury_view <- function(fit, rows) {
  view <- view_of(fit)
  whole <- view$whole
  rows <- active_rows(whole$rows)
  at <- response_left_out(form_of(whole), view)
  at$mean <- at$mean + offset_of(whole$design, rows)
  seen <- !is.na(rows$values[[whole$design$response]][, view$k])
  own <- lapply(at[c("mean", "variance", "noise")], take_rows, seen)
  shares <- if (is.matrix(at$shares)) take_rows(at$shares, seen) else at$shares
  predictive <- new_predictive(own[1:2], "gaussian", own$noise, interval_freedom(fit), shares)
  c(
    predictive,
    list(noise_share = over_components(predictive, own$noise / (own$noise + own$variance)))
  )
}

#' @export
coefficients_of_function.woodbury_view <- function(fit, level) {
  view <- view_of(fit)
  all <- remembered(
    view$memo,
    "coefficients",
    response_coefficients(form_of(view$whole), view$whole, "variance")
  )
  estimate <- all$mean[, view$k]
  sd <- sqrt(all$variance[, view$k])
  reach <- stats::qt((1 + level) / 2, summary_freedom(fit)) * sd
  `rownames<-`(
    with_t_tests(
      cbind(estimate, sd, lwr = estimate - reach, upr = estimate + reach),
      list(whole = summary_freedom(fit), rest = summary_freedom(fit))
    ),
    coefficient_names(fit)
  )
}

#' @export
coef.woodbury_responses <- function(object, ..., complete = TRUE) {
  object <- open_fit(object)
  means <- response_coefficients(form_of(object), object, "mean")$mean
  dimnames(means) <- list(coefficient_names(object), object$design$responses)
  means[check_flag(complete, "complete") | rowSums(!is.na(means)) > 0, , drop = FALSE]
}

#' @export
vcov.woodbury_responses <- function(object, ..., complete = TRUE) {
  object <- open_fit(object)
  names <- cell_names(object, coefficient_names(object))
  check_joint_size(length(names))
  at <- response_coefficients(form_of(object), object, "covariance")
  named_covariance(at$covariance, stats::setNames(c(at$mean), names), complete)
}

#' @export
sigma.woodbury_responses <- function(object, ...) {
  object <- open_fit(object)
  stats::setNames(form_of(object)$noise_sds, object$design$responses)
}

# `read(view)` gives a value for each of that view's rows.
cells_of_views <- function(fit, read) {
  cells <- fit$rows$values[[fit$design$response]]
  places <- row_index(fit$rows)
  each <- map_functions(fit, function(view, k) read(view)[match(places, row_index(view$rows))])
  stats::naresid(
    fit$rows$omitted,
    `dimnames<-`(replace(cells, TRUE, unlist(each)), list(row_names(fit$rows), names(each)))
  )
}

#' @export
residuals.woodbury_responses <- function(
  object,
  type = c("response", "pearson", "deviance", "quantile"),
  ...
) {
  object <- open_fit(object)
  type <- check_choice(type, c("response", "pearson", "deviance", "quantile"), "type")
  if (type == "response") {
    observed <- stats::naresid(object$rows$omitted, object$rows$values[[object$design$response]])
    return(-stats::fitted(object) + unname(observed))
  }
  cells_of_views(object, function(view) {
    rows <- active_rows(view$rows)
    values <- if (type == "quantile") {
      normal_scores(held_out_table(view, NULL, FALSE, TRUE))
    } else {
      at <- predictive_at(view, rows)
      (rows$values[[view$design$response]] - predictive_mean(at)) *
        noise_level(view) /
        sqrt(matched_noise(view, rows))
    }
    fill_rows(values, row_weights(view$rows) > 0)
  })
}

#' @export
log_density.woodbury_responses <- function(x, newdata = NULL, weights = NULL, ...) {
  check_dots_empty("log_density", ...)
  x <- open_fit(x, "x")
  label <- x$design$response
  query <- new_query(x, newdata, list(weights = weights, noisy = TRUE))
  given <- if (is.null(newdata)) {
    x$rows
  } else {
    subset_rows(replay_design(x$design, newdata, label), row_index(query$rows))
  }
  beside_responses(map_functions(x, function(view, k) {
    predictive <- answer_query(view, with_noise_and_scale(view, query), "variance")
    for_all_rows(
      predictive_log_density(predictive, list(response = given$values[[label]][, k])),
      query
    )
  }))
}

# A matrix for each term that has them, and for the noise if it is correlated.
response_correlations <- function(fit, table) {
  names <- fit$design$responses
  pairs <- effect_pairs(length(names))
  as_matrix <- function(values) structure(values, dimnames = list(names, names))
  of_term <- function(rows) {
    own <- rows$estimate[match(paste(names[pairs[, 2]], names[pairs[, 1]], sep = ", "), rows$input)]
    as_matrix(replace(diag(length(names)), rbind(pairs, pairs[, 2:1]), own))
  }
  rows <- table[table$parameter == "correlation" & table$term %in% c(term_labels(fit), "noise"), ]
  if (nrow(rows) > 0) {
    return(lapply(split(rows, factor(rows$term, unique(rows$term))), of_term))
  }
  if (length(names) > 2000) {
    return(NULL)
  }
  correlations <- function(values) {
    as_matrix(suppressWarnings(stats::cor(values, use = "complete.obs")))
  }
  list(
    `fitted values` = correlations(stats::fitted(fit)),
    noise = as_matrix(noise_correlation(fit))
  )
}

describe_responses_line <- function(fit) {
  gaps <- sum(is.na(fit$rows$values[[fit$design$response]]))
  paste0(
    length(fit$design$responses),
    ", ",
    form_of(fit)$label,
    if (gaps > 0) paste0(" (", counted(gaps, "missing cell"), ")")
  )
}
