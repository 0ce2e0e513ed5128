# Unordered classes on data in pieces. A fit to a sample gives the start. Each pass then turns the
# rows into cells under the last fit, and sums those as the part's Gaussian rows.

cells_of_piece <- function(data, task) {
  rows <- piece_rows(data, task)
  if (rows$count == 0) {
    return(NULL)
  }
  form <- task$form
  data <- joint_data(form, task$design, rows)
  data$sources <- data_sources(form, data)
  sites <- score_sites(form, data, site_marginals(form, data, NULL))
  split <- split_sites(form, data$sources, sites[c("means", "gradient", "information")])
  totals <- c(count = rows$count, value = sites$value)
  if (is.null(split$cells)) {
    return(list(rows = split$rows, totals = totals))
  }
  cells <- as_cell_rows(split$cells)
  totals[["value"]] <- totals[["value"]] + cells_loss(form, cells)
  list(sums = sum_process_rows(form$parts[[1]], cells), totals = totals)
}

cells_of_two_pieces <- function(first, second, task) {
  rows <- rbind(first$rows, second$rows)
  last <- ncol(rows)
  list(
    rows = if (!is.null(rows)) linear_rows(list(rows[, -last]), rows[, last], rep(1, nrow(rows))),
    sums = if (is.null(rows)) add_process_sums(task$form$parts[[1]], first$sums, second$sums),
    totals = first$totals + second$totals
  )
}

settle_joint_in_passes <- function(fit, chunks, task) {
  form <- form_of(fit)
  form$parts[[1]]$model$mixture <- NULL
  few <- joint_data(form, fit$design, subset_rows(fit$design$sample, 1))
  sources <- data_sources(form, few)
  as_cells <- function(rows) as_cell_rows(with_linear_rows(form, sources, NULL, rows))
  evidence <- -Inf
  for (pass in seq_len(most_site_passes)) {
    own <- list(reduce = cells_of_piece, combine = cells_of_two_pieces, form = form)
    total <- fold_chunks(chunks, c(task, own))
    check_same_count(total$totals[["count"]], task$count)
    part <- form$parts[[1]]
    cells <- as_cells(rbind(total$rows, form$anchors))
    before <- evidence
    evidence <- total$totals[["value"]] +
      if (form$is_mode) {
        0
      } else {
        part$model$log_evidence + cells_loss(form, if (is.null(total$sums)) part$rows else cells)
      }
    if (is.null(total$sums)) {
      part <- refit_part(part, cells, "search", fit$model$settings$integrate)
    } else {
      part$design$sample <- subset_rows(part$rows, evenly_spaced(part$rows$count, 2000))
      part$rows <- part$design$sample
      part <- condition_on_sums(
        part,
        add_process_sums(part, total$sums, sum_process_rows(part, cells))
      )
    }
    mixture <- mixture_of(part)
    part$model$mixture <- NULL
    form$parts[[1]] <- part
    if (abs(evidence - before) < site_pass_tolerance) break
  }
  form$parts[[1]]$model$mixture <- mixture
  fit$model[c("form", "count", "log_evidence")] <- list(form, task$count, evidence)
  fit$model$trouble <- c(
    fit$model$trouble,
    sites_note(list(sites_settled = abs(evidence - before) < 1))
  )
  fit$model <- with_predictor(fit$model, 1)
  fit
}

# A fit that keeps no rows, given those `added` too. The earlier rows' cells stay as they are.
extend_joint <- function(fit, added) {
  form <- form_of(fit)
  earlier <- form$parts[[1]]
  earlier$model$mixture <- NULL
  form$parts[[1]] <- earlier
  form$anchors <- NULL
  data <- joint_data(form, fit$design, added)
  data$sources <- data_sources(form, data)
  for (sweep in seq_len(most_site_passes)) {
    at <- site_marginals(form, data, NULL)
    sites <- score_sites(form, data, at)
    cells <- cells_for(form, data, sites)
    form$parts[[1]] <- extend_fit(
      replace(earlier, "rows", list(append_rows(earlier$rows, cells))),
      cells
    )
    after <- list(at = site_marginals(form, data, NULL), sites = sites)
    if (sweep_moves(list(at = at), after)$change < site_pass_tolerance) break
  }
  gain <- form$parts[[1]]$model$log_evidence - earlier$model$log_evidence + cells_loss(form, cells)
  fit$model$log_evidence <- fit$model$log_evidence + sites$value + if (form$is_mode) 0 else gain
  fit$model[c("form", "count")] <- list(form, as.double(fit$model$count) + added$count)
  fit
}
