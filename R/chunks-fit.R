# Fitting each model to data in pieces.

# The weighted means and centred triangle of the columns and then the response.
summarise_columns <- function(columns, response, weights) {
  columns$blocks <- c(columns$blocks, if (!is.null(response)) list(response))
  core(core_columns, c(columns, list(weights = weights)), "summary")
}

merge_summaries <- function(first, second) {
  core(core_columns, list(others = list(first, second)), "summary")
}

check_family_for_chunks <- function(family) {
  check_gaussian(family, "`data_chunks()`", "Give the rows as one data frame")
}

# A piece's summary, with a sample of its rows: the hyperparameters of a Gaussian process are learnt
# from those, and any model takes its inputs' ranges from them.
summarise_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  part <- list(dropped = rows$dropped)
  if (rows$count > 0) {
    columns <- linear_columns(task$design, rows)
    part$summary <- summarise_columns(columns, response_of(task$design, rows), rows$weights)
    part$totals <- rows$count * column_moments(columns)$means
    part$sample <- if (task$sampled) {
      sample_rows(rows, most_learning_rows)
    } else {
      subset_rows(rows, evenly_spaced(rows$count, 20))
    }
  }
  part
}

merge_pieces <- function(total, part, task) {
  dropped <- total$dropped + part$dropped
  if (is.null(total$summary)) {
    total <- part
  } else if (!is.null(part$summary)) {
    total$summary <- merge_summaries(total$summary, part$summary)
    total$totals <- total$totals + part$totals
    total$sample <- sample_rows(
      append_rows(total$sample, part$sample),
      if (task$sampled) most_learning_rows else 200
    )
    total$sample[c("index", "names")] <- NULL
  }
  total$dropped <- dropped
  total
}

# The `summary` of all the rows, and the `design` with what stands in for them.
summarise_chunks <- function(chunks, task, sampled) {
  total <- fold_chunks(
    chunks,
    c(task, reduce = summarise_piece, combine = merge_pieces, sampled = sampled)
  )
  if (is.null(total$summary)) {
    abort_no_rows()
  }
  if (total$dropped > 0 && is.null(task$na.action)) {
    warn(
      "Left out ",
      counted(total$dropped, "row"),
      " with missing values. Give `na.action` to do so quietly."
    )
  }
  stand_ins <- list(
    means = total$totals / total$summary$count,
    sample = total$sample,
    dropped = total$dropped
  )
  list(summary = total$summary, design = c(task$design, stand_ins))
}

fit_blr_to_chunks <- function(chunks, request_for, selection, settings, noise_sd) {
  check_family_for_chunks(settings$family)
  if (is_formula(noise_sd)) {
    abort(
      "A formula for `noise_sd` needs the rows, so `blr()` cannot use one with `data_chunks()`."
    )
  }
  if (settings$solver == "dual") {
    abort("`solver = \"dual\"` needs the rows, so it cannot be used with `data_chunks()`.")
  }
  task <- chunk_task(chunks, request_for, selection)
  width <- length(task$design$linear$names)
  check_memory(
    8 * width^2,
    paste("The primal form on", counted(width, "column")),
    "Fit wide data in memory"
  )
  total <- summarise_chunks(chunks, task, sampled = FALSE)
  noise <- new_noise(noise_sd, list(), NULL)
  c(total["design"], learn_blr(total$design, NULL, settings, noise, total$summary))
}

fit_gpr_to_chunks <- function(chunks, request_for, selection, settings, noise_sd) {
  check_family_for_chunks(settings$family)
  settings$method <- method_for_chunks(settings$method, is_formula(noise_sd))
  task <- chunk_task(chunks, request_for, selection)
  total <- summarise_chunks(chunks, task, sampled = TRUE)
  sample <- total$design$sample
  total$design$sample <- sample_rows(sample, 5000)
  settings <- c(task$request["kernel"], settings)
  noise <- new_noise(noise_sd, task$request$noise, sample)
  learn <- function(method) learn_gpr(total$design, sample, settings, noise, total$summary, method)
  fit <- learn(settings$method)
  sums <- fold_chunks(
    chunks,
    c(task, list(reduce = sums_of_piece, combine = sums_of_two_pieces, fit = fit))
  )
  if (!identical(sums$count, as.double(total$summary$count))) {
    abort(
      "`read` must give the same rows each time, but the number of rows changed between passes."
    )
  }
  finish_from_sums(fit$model$method, fit, sums, learn)
}

sums_of_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  if (rows$count > 0) sums_of_rows(task$fit$model$method, task$fit, rows)
}

sums_of_two_pieces <- function(first, second, task) {
  add_sums(task$fit$model$method, task$fit, first, second)
}

# The triangle of the columns' cross-products stands in for the data.
summarise_latent_chunks <- function(chunks, request_for, selection) {
  task <- chunk_task(chunks, request_for, selection)
  task$design <- check_latent_design(task$design)
  task$na.action <- task$na.action %||% refuse_gaps
  summary <- fold_chunks(
    chunks,
    c(task, reduce = summarise_latent_piece, combine = merge_latent_pieces)
  )
  if (is.null(summary)) {
    abort_no_rows()
  }
  list(design = task$design, summary = summary)
}

refuse_gaps <- function(data) stop("pieces must be complete, unless `na.action = na.omit` is given")

summarise_latent_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  if (rows$count > 0) summarise_columns(linear_columns(task$design, rows), NULL, NULL)
}

merge_latent_pieces <- function(total, part, task) merge_summaries(total, part)
