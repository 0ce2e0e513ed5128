# Fitting each model to data in pieces.

# The weighted means and centred triangle of the columns and then the response.
summarise_columns <- function(columns, response, weights) {
  columns$blocks <- c(columns$blocks, if (!is.null(response)) list(response))
  core(core_columns, c(columns, list(weights = weights)), "summary")
}

merge_summaries <- function(first, second) {
  core(core_columns, list(others = list(first, second)), "summary")
}

# A piece's summary, with a sample of its rows: the hyperparameters of a Gaussian process are learnt
# from those, and any model takes its inputs' ranges from them.
summarise_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  part <- list(dropped = rows$dropped)
  if (rows$count > 0) {
    columns <- linear_columns(task$design, rows)
    part$summary <- summarise_columns(columns, guessed_response(task, rows), rows$weights)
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
  if (is_formula(noise_sd)) {
    abort(
      "A formula for `noise_sd` needs the rows, so `blr()` cannot use one with `data_chunks()`."
    )
  }
  if (settings$solver == "dual") {
    abort("`solver = \"dual\"` needs the rows, so it cannot be used with `data_chunks()`.")
  }
  task <- chunk_task(chunks, request_for, selection)
  check_linear_size("primal", 0, length(task$design$linear$names), "Fit wide data in memory")
  task$settings <- settings
  is_exact <- has_exact_sites(task$design$family)
  total <- summarise_chunks(chunks, task, sampled = !is_exact)
  noise <- new_noise(noise_sd, list(), NULL)
  if (is_exact) {
    return(learn_blr(total$design, NULL, settings, noise, total$summary))
  }
  sample <- total$design$sample
  total$design$sample <- sample_rows(sample, 200)
  # A sample may lack a rare level, or be separated where all the rows are not.
  first <- replace(settings, "solver", "primal")
  is_joint <- is_joint_design(total$design)
  if (sample$count < total$summary$count && !is_joint) {
    first[c("prior", "integrate")] <- list(prior_normal(), FALSE)
  }
  task[c("count", "to_mode")] <- list(total$summary$count, settings$prior$type == "flat")
  task$sum_rows <- summarise_rows
  task$add_sums <- add_summaries
  finish <- function(fit, sums) learn_blr(fit$design, NULL, settings, fit$noise, sums)
  fit_sites_to_chunks(
    learn_blr(total$design, sample, first, noise, if (is_joint) total$summary),
    sample,
    "blr",
    chunks,
    task,
    finish
  )
}

summarise_rows <- function(fit, rows) {
  summarise_columns(linear_columns(fit$design, rows), response_of(fit$design, rows), rows$weights)
}

add_summaries <- function(fit, first, second) merge_summaries(first, second)

check_same_count <- function(count, before) {
  if (!identical(as.double(count), as.double(before))) {
    abort(
      "`read` must give the same rows each time, but the number of rows changed between passes."
    )
  }
}

fit_gpr_to_chunks <- function(chunks, request_for, selection, settings, noise_sd) {
  task <- chunk_task(chunks, request_for, selection)
  is_exact <- has_exact_sites(task$design$family)
  needs_points <- is_formula(noise_sd) || is_joint_design(task$design)
  settings$method <- method_for_chunks(settings$method, needs_points)
  task$settings <- settings
  total <- summarise_chunks(chunks, task, sampled = TRUE)
  sample <- total$design$sample
  total$design$sample <- sample_rows(sample, 5000)
  settings <- c(task$request["kernel"], settings)
  noise <- new_noise(noise_sd, task$request$noise, sample)
  learn <- function(method) learn_gpr(total$design, sample, settings, noise, total$summary, method)
  fit <- learn(settings$method)
  settings <- fit$model$settings
  task[c("count", "to_mode")] <- list(total$summary$count, FALSE)
  task$sum_rows <- sum_process_rows
  task$add_sums <- add_process_sums
  finish <- function(fit, sums) finish_from_sums(fit$model$method, fit, sums, if (is_exact) learn)
  if (!is_exact) {
    return(fit_sites_to_chunks(fit, sample, "gpr", chunks, task, finish))
  }
  sums <- fold_chunks(
    chunks,
    c(task, list(reduce = sums_of_piece, combine = sums_of_two_pieces, fit = fit))
  )
  check_same_count(sums$count, task$count)
  finish(fit, sums)
}

condition_on_sums <- function(fit, sums) {
  condition_on_rows(fit, subset_rows(fit$design$sample, integer()), list(sums = sums), sums$count)
}

sum_process_rows <- function(fit, rows) sums_of_rows(fit$model$method, fit, rows)

add_process_sums <- function(fit, first, second) add_sums(fit$model$method, fit, first, second)

sums_of_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  if (rows$count > 0) sum_process_rows(task$fit, rows)
}

sums_of_two_pieces <- function(first, second, task) add_process_sums(task$fit, first, second)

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
