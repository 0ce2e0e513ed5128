# Many responses, as a few principal axes with a process each (Higdon et al. 2008). The responses
# are `centre + loadings %*% scores` plus a `remainder`. Each is first divided by its `unit`: the
# error of predicting it, so that the noise is alike in all and the axes stand out from it.

most_axes <- 40
# The errors are measured on so many rows.
rows_for_units <- 400
# An axis with less than this share of those errors' variance is lost in them.
negligible_share <- 1e-3

has_given_sd <- function(kernel) {
  any(vapply(kernel_leaves(kernel), function(leaf) !is.null(leaf$sd), NA))
}

# A row's scores need several of its responses.
suits_axes <- function(values, kernel) {
  nrow(values) > 3 &&
    stats::median(rowSums(!is.na(values))) > most_stacked_responses / 2 &&
    !has_given_sd(kernel)
}

# The design and rows of a process for some scores, to which the offsets do not apply.
axis_design <- function(design) replace(response_design(design, 1), "offsets", list(character()))

axis_rows <- function(design, rows, scores, precisions = NULL) {
  rows$values[[design$response]] <- c(scores)
  if (!is.null(precisions)) {
    rows$weights <- row_weights(rows) * pmax(precisions, 1e-6)
  }
  rows
}

# The root mean square of each response's leave-one-out errors, under the first axis's kernel.
prediction_errors <- function(design, rows, filled, observed, settings) {
  picked <- sampled_places(
    axis_rows(design, rows, 0 * filled[, 1]),
    min(rows$count, rows_for_units)
  )
  rows <- subset_rows(rows, picked)
  sds <- sqrt(colMeans(filled^2))
  values <- scale_columns(filled[picked, , drop = FALSE], 1 / (sds + 1e-150))
  settings[c("method", "integrate")] <- list(new_method("exact"), FALSE)
  first <- axis_rows(design, rows, leading_axes(as_columns(values), 1)$scores)
  covariance <- learn_gpr(
    axis_design(design),
    first,
    settings,
    new_noise(NULL, list(), NULL)
  )$model$covariance
  columns <- model_matrix(design, rows)
  if (ncol(columns) > 0) {
    values <- span_residuals(span_of(columns), values)
  }
  seen <- observed[picked, , drop = FALSE] + 0
  errors <- core(core_least_errors, covariance, kernel_inputs(covariance, rows), values, seen)
  sds * sqrt(ifelse(colSums(seen) > 2, pmax(errors, 1e-12), 1))
}

# Noise alone would give no squared singular value above the edge (Marchenko and Pastur 1967).
axes_above_noise <- function(found, count, width) {
  before <- seq_along(found$squares)
  left <- found$leftover + sum(found$squares) - cumsum(found$squares)
  edge <- 1.1 * (sqrt(count) + sqrt(width))^2
  level <- left / pmax((count - 1 - before) * (width - before), 1)
  least <- pmax(edge * pmin(level, 1), min(negligible_share * count * width, edge))
  max(1, sum(cumprod(found$squares > least)))
}

# Centred `values` with their gaps filled by PPCA.
filled_responses <- function(values) {
  if (!anyNA(values)) {
    return(values)
  }
  sds <- sqrt(colMeans(values^2, na.rm = TRUE)) + 1e-150
  data <- bare_latent_data(scale_columns(values, 1 / sds))
  count <- min(10, min(data$cells, stats::median(rowSums(!is.na(values)))) %/% 2)
  scale_columns(filled_for_start(data, max(count, 1)), sds)
}

learn_axes <- function(design, rows, settings, noise) {
  values <- response_matrix(design, rows)
  check_memory(
    12 * length(values),
    paste("A fit to", counted(length(values), "cell")),
    "Use fewer responses"
  )
  observed <- !is.na(values)
  centre <- colMeans(values, na.rm = TRUE) * design$linear$intercept
  filled <- filled_responses(values - rep(centre, each = rows$count))
  held <- noise$given$held
  is_known <- isTRUE(all(held > 0))
  units <- if (is_known) held else prediction_errors(design, rows, filled, observed, settings)
  found <- leading_axes(
    as_columns(scale_columns(filled, 1 / (units + 1e-150))),
    min(most_axes, dim(values) - 2)
  )
  own <- seq_len(axes_above_noise(found, rows$count, ncol(values)))
  axes <- found$axes[, own, drop = FALSE]
  form <- list(
    centre = centre,
    units = units,
    axes = scale_columns(axes, leading_signs(axes)),
    strengths = found$squares[own] / rows$count
  )
  form$loadings <- units * form$axes
  noise$given <- expand_hyperparameter(if (!anyNA(held)) as.double(is_known), "noise_sd")
  form <- with_axis_parts(form, design, rows, function(rows, k) {
    new_part(learn_gpr(axis_design(design), rows, settings, noise), rows, "gpr", k)
  })
  # Without noise the remainder is signal that the axes miss.
  form$missed <- form$remainder * isTRUE(all(held == 0))
  form$leftover <- if (anyNA(held)) form$remainder else held^2 * (1 - rowSums(axes^2))
  noise_sds <- vapply(form$parts, noise_level, 0)
  form$noise_sds <- if (anyNA(held)) {
    sqrt(c(form$loadings^2 %*% noise_sds^2) + form$leftover)
  } else {
    held
  }
  form$method <- new_method("axes", each = format(form$parts[[1]]$model$method))
  form$label <- paste(
    "by",
    length(own),
    if (length(own) == 1) "principal axis" else "principal axes"
  )
  form$trouble <- c(
    notes_of_parts(form$parts, paste("axis", own)),
    if (length(own) == most_axes) {
      paste(
        "The responses vary along more than",
        most_axes,
        "axes, and the rest is taken for noise."
      )
    }
  )
  structure(form, class = "woodbury_low_rank")
}

# Each row's `scores` and, if it has gaps, their `precisions` beside those of a complete row.
axis_scores <- function(form, values) {
  whitened <- scale_columns(
    values - rep(form$centre, each = nrow(values)),
    1 / (form$units + 1e-150)
  )
  if (!anyNA(whitened)) {
    return(list(scores = multiply(whitened, form$axes)))
  }
  sds <- sqrt(form$strengths)
  model <- list(loadings = scale_columns(form$axes, sds), noise_variance = 1)
  placed <- core(core_predict_latent, "ppca", model, list(values = whitened))
  left <- placed$covariances[, diagonal_cells(length(sds)), drop = FALSE]
  # The prior is taken out again, as the process has its own.
  informed <- pmax(1 - left, 1e-12)
  list(
    scores = scale_columns(placed$positions / informed, sds),
    precisions = pmin(scale_columns(informed / left, 1 / form$strengths), 1)
  )
}

# `fit_axis(rows, k)` gives a part. The remainder's variance is learnt from the first rows given.
with_axis_parts <- function(form, design, rows, fit_axis) {
  values <- response_matrix(design, rows)
  placed <- axis_scores(form, values)
  own <- seq_along(form$strengths)
  form$parts <- lapply(own, function(k) {
    fit_axis(axis_rows(design, rows, placed$scores[, k], placed$precisions[, k]), k)
  })
  left <- values -
    rep(form$centre, each = rows$count) -
    multiply(placed$scores, form$loadings, transpose_right = TRUE)
  squares <- colSums(row_weights(rows) * left^2, na.rm = TRUE)
  counts <- colSums(!is.na(values))
  form$remainder <- form$remainder %||% (squares / pmax(counts - length(own) - 1, 1))
  form$doubt <- form$doubt %||% (form$remainder / colSums(row_weights(rows) * !is.na(values)))
  varies <- form$remainder > 0
  rest <- counts * log(2 * pi * form$remainder) + squares / form$remainder
  form$log_evidence <- sum(vapply(form$parts, function(part) part$model$log_evidence, 0)) -
    sum(rest[varies]) / 2 +
    rows$count * length(own) * mean(log(2 * pi * form$remainder / form$units^2)[varies]) / 2
  form
}
