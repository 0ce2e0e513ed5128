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

#' @export
settle_in_passes.woodbury_joint <- function(fit, chunks, task, finish) {
  form <- form_of(fit)
  few <- joint_data(form, fit$design, subset_rows(fit$design$sample, 1))
  sources <- data_sources(form, few)
  pass <- function(state, step) {
    form <- state$form
    form$parts[[1]]$model$mixture <- NULL
    own <- list(reduce = cells_of_piece, combine = cells_of_two_pieces, form = form)
    total <- fold_chunks(chunks, c(task, own))
    check_same_count(total$totals[["count"]], task$count)
    part <- form$parts[[1]]
    cells <- as_cell_rows(with_linear_rows(form, sources, NULL, rbind(total$rows, form$anchors)))
    evidence <- total$totals[["value"]]
    if (!form$is_mode) {
      loss <- cells_loss(form, if (is.null(total$sums)) part$rows else cells)
      evidence <- evidence + part$model$log_evidence + loss
    }
    form$parts[[1]] <- if (is.null(total$sums)) {
      refit_part(part, cells, "search", fit$model$settings$integrate)
    } else {
      part$design$sample <- subset_rows(part$rows, evenly_spaced(part$rows$count, 2000))
      part$rows <- part$design$sample
      condition_on_sums(part, add_process_sums(part, total$sums, sum_process_rows(part, cells)))
    }
    list(form = form, evidence = evidence, change = abs(evidence - state$evidence))
  }
  state <- settle_passes(list(form = form, evidence = -Inf), pass)
  fit$model[c("form", "count", "log_evidence")] <- list(state$form, task$count, state$evidence)
  fit$model$trouble <- c(fit$model$trouble, sites_note(list(sites_settled = state$change < 1)))
  fit$model <- with_predictor(fit$model, 1)
  fit
}

# A fit that keeps no rows, given those `added` too. The earlier rows' cells stay as they are.
extend_joint <- function(fit, added) {
  form <- form_of(fit)
  form$parts[[1]]$model$mixture <- form$anchors <- NULL
  data <- joint_data(form, fit$design, added)
  data$sources <- data_sources(form, data)
  sites <- score_sites(form, data, site_marginals(form, data, NULL))
  state <- sweep_sites(list(form = form, sites = sites, earlier = form$parts[[1]]), data, "extend")
  state <- settle_sites(state, data, "extend", site_pass_tolerance)
  gain <- state$form$parts[[1]]$model$log_evidence -
    state$earlier$model$log_evidence +
    cells_loss(state$form, cells_for(form, data, state$sites))
  fit$model$log_evidence <- fit$model$log_evidence + state$score$value + gain * !form$is_mode
  fit$model[c("form", "count")] <- list(state$form, as.double(fit$model$count) + added$count)
  fit
}
