# What a summary says of how much a fit explains, and by what.

most_summarised_inputs <- 20
rows_for_effects <- 100
rows_for_term_shares <- 2000

# The shares of the response's variance, in sample and `left_out`. For several classes it is that of
# their indicators.
explained_shares <- function(fit, left_out, rows) {
  observed <- rows$values[[fit$design$response]]
  is_probabilities <- gives_probabilities(fit$model$family)
  if (is_probabilities) {
    observed <- outer(observed, seq_along(fit$design$classes), `==`)
  }
  weights <- row_weights(rows)
  squares <- function(errors) sum(weights * errors^2, na.rm = TRUE)
  level <- if (fit$design$linear$intercept || !is_classical(fit)) {
    colSums(weights * as.matrix(observed)) / sum(weights)
  } else {
    0
  }
  total <- squares(observed - rep(level, each = rows$count))
  held_out <- if (is_probabilities) class_probabilities(left_out) else predictive_mean(left_out)
  shares <- 1 -
    c(
      in_sample = squares(plain_residuals(fit, rows, FALSE)),
      left_out = squares(observed - held_out)
    ) /
      total
  replace(shares, total == 0, NA)
}

# Its lower and upper quartiles, or further out if those are equal.
typical_ends <- function(column) {
  sorted <- sort(column)
  ends <- sorted[ceiling(length(sorted) * c(0.25, 0.75))]
  if (ends[1] == ends[2]) sorted[c(1, length(sorted))] else ends
}

terms_reading <- function(fit, name) {
  reads <- function(labels) name %in% sources_of(fit$design, labels)
  term_labels(fit)[vapply(variables_by_term(fit), reads, NA)]
}

# With other groups' effects at zero, so that its limits are the population's.
input_effect <- function(fit, space, sample, name) {
  values <- if (name %in% space$discrete) {
    axis_values(space, name)
  } else {
    typical_ends(space$inputs[[name]])
  }
  if (
    name %in%
      space$groups ||
      length(values) > most_level_curves ||
      gives_probabilities(fit$model$family)
  ) {
    return(data.frame(from = "", to = "", effect = NA_real_, lwr = NA_real_, upr = NA_real_))
  }
  count <- NROW(sample[[1]])
  data <- lapply(sample, take_rows, rep(seq_len(count), length(values)))
  data[[name]] <- rep(values, each = count)
  changes <- kronecker(cbind(-1, diag(length(values) - 1)), matrix(1 / count, 1, count))
  limits <- stats::predict(
    fit,
    as_newdata(space, data),
    combine = changes,
    interval = "credible",
    exclude = setdiff(group_terms(fit), if (name %in% space$discrete) terms_reading(fit, name))
  )
  best <- which.max(abs(limits[, "fit"]))
  shown <- if (is.numeric(values) && !is.object(values)) {
    number(values, 3)
  } else {
    format(values, trim = TRUE, justify = "none")
  }
  data.frame(
    from = shown[1],
    to = shown[best + 1],
    effect = limits[best, 1],
    lwr = limits[best, 2],
    upr = limits[best, 3]
  )
}

# NULL if the fit cannot be asked about rows of mixed inputs.
input_effects <- function(fit) {
  variables <- fit$design$variables[input_labels(fit$design)]
  if (has_classes(fit) || sum(vapply(variables, `[[`, 0, "width")) > most_summarised_inputs) {
    return(NULL)
  }
  rows <- active_rows(fit$rows)
  space <- plot_inputs(fit)
  names <- intersect(names(space$inputs), c(space$numeric, space$discrete))
  sample <- lapply(space$inputs, take_rows, sampled_places(rows, min(rows$count, rows_for_effects)))
  table <- function() {
    shares <- variance_shares(fit, if (is_exact(fit$model$method)) 1024 else 256)
    places <- pmax(
      match(names, shares$input),
      match(paste0(space$points$source, names), shares$input),
      na.rm = TRUE
    )
    effects <- do.call(
      rbind,
      lapply(names, input_effect, fit = fit, space = space, sample = sample)
    )
    data.frame(
      input = names,
      share = round(shares$total[places] / min(sum(shares$total), 1), 2),
      effects,
      row.names = NULL
    )
  }
  if (length(names) > 0) {
    tryCatch(suppressWarnings(table(), "woodbury_warning"), woodbury_error = function(error) NULL)
  }
}

term_shares <- function(fit) {
  if (has_classes(fit) || is.null(fit$model$covariance) || length(term_labels(fit)) < 2) {
    return(NULL)
  }
  rows <- sample_rows(active_rows(fit$rows), rows_for_term_shares)
  labels <- term_labels(fit)
  value_of <- function(term) {
    target <- replace(centred_target(labels == term), "averaged", list(numeric(length(labels))))
    target$available <- input_labels(fit$design)
    mixed_mean(fit, posterior_of(fit, rows, target, "mean")$mean)
  }
  covariances <- stats::cov(vapply(labels, value_of, numeric(rows$count)))
  data.frame(
    term = labels,
    share = round(rowSums(covariances) / sum(covariances), 2),
    sd = sqrt(diag(covariances)),
    edf = c(
      rep(NA, length(fit$design$linear$labels)),
      if (is_tested_by_term(fit)) {
        term_freedoms(fit)
      } else if (is_joint(fit)) {
        term_freedoms(form_of(fit)$parts[[1]])[seq_along(fit$model$covariance$terms)]
      } else {
        rep(NA, length(fit$model$covariance$terms))
      }
    ),
    row.names = NULL
  )
}
