# A few responses, as one process over their observed cells. The responses are `centre + loadings
# %*% z`, where z are those that are `kept`, standardised. A cell is a row whose further inputs are
# its loadings, and each term is multiplied by a leaf of correlated effects on those.

loadings_label <- ".loadings"
level_label <- ".response"
mean_label <- ".mean"

# The coefficients of `response` on `columns`, if they give it exactly and on enough rows to tell.
exact_relation <- function(response, columns) {
  used <- stats::complete.cases(response, columns)
  if (sum(used) < ncol(columns) + 3) {
    return(NULL)
  }
  found <- stats::lm.fit(columns[used, , drop = FALSE], response[used])
  spread <- sum((response[used] - mean(response[used]))^2)
  if (spread > 0 && sum(found$residuals^2) < 1e-18 * spread) {
    replace(found$coefficients, is.na(found$coefficients), 0)
  }
}

# A response that others give exactly would prove that there is no noise, so it is set aside. That
# loses nothing if they were observed wherever it was, or if it is a copy, which can fill gaps.
dependence_of <- function(values, k, kept, intercept) {
  seen <- !is.na(values[, k])
  covering <- kept[colSums(is.na(values[seen, kept, drop = FALSE])) == 0]
  for (parents in c(as.list(kept), if (length(covering) > 1) list(covering))) {
    found <- exact_relation(values[, k], cbind(intercept + 0, values[, parents]))
    if (!is.null(found)) {
      return(list(
        constant = found[[1]],
        slopes = replace(numeric(ncol(values)), parents, found[-1])
      ))
    }
  }
}

# The `centre`, `loadings` and `kept`, and for each of those its `copies`.
response_basis <- function(design, rows) {
  values <- response_matrix(design, rows)
  intercept <- design$linear$intercept
  centre <- colMeans(values, na.rm = TRUE) * intercept
  values <- values - rep(centre, each = rows$count)
  columns <- model_matrix(design, rows)
  loadings <- diag(0, ncol(values))
  kept <- integer()
  for (k in which(!apply(values, 2, is_constant) | !intercept & colSums(values != 0, TRUE) > 0)) {
    found <- dependence_of(values, k, kept, intercept)
    if (is.null(found)) {
      kept <- c(kept, k)
      seen <- !is.na(values[, k])
      left <- if (ncol(columns) > 1) {
        span_residuals(span_of(columns[seen, , drop = FALSE]), values[seen, k])
      } else {
        0
      }
      whole <- sqrt(mean(values[seen, k]^2))
      loadings[k, k] <- if (sqrt(mean(left^2)) > 1e-6 * whole) sqrt(mean(left^2)) else whole
    } else {
      centre[k] <- centre[k] + found$constant
      loadings[k, ] <- found$slopes * diag(loadings)
    }
  }
  list(
    centre = centre,
    loadings = loadings[, kept, drop = FALSE],
    kept = kept,
    origin = colMeans(columns) * intercept
  )
}

# A column for each response that is kept.
standard_responses <- function(form, design, rows) {
  values <- response_matrix(design, rows) - rep(form$centre, each = rows$count)
  standard <- values[, form$kept, drop = FALSE]
  loadings <- form$shared$plain %||% form$loadings
  standard <- scale_columns(standard, 1 / diag(loadings[form$kept, , drop = FALSE]))
  for (k in setdiff(which(rowSums(loadings != 0) == 1), form$kept)) {
    parent <- which(loadings[k, ] != 0)
    gaps <- is.na(standard[, parent])
    standard[gaps, parent] <- values[gaps, k] / loadings[k, parent]
  }
  standard
}

# The inner rows for cells in the rows `index`, with a row of `loadings` each. `columns` are those
# of the mean, for all the rows.
cell_rows <- function(rows, index, loadings, columns, level = max.col(abs(loadings), "first")) {
  cells <- subset_rows(rows, index)
  blocks <- lapply(seq_len(ncol(loadings)), function(k) {
    loadings[, k] * columns[index, , drop = FALSE]
  })
  cells$values[[mean_label]] <- do.call(cbind, blocks)
  cells$values[[loadings_label]] <- loadings
  cells$values[[level_label]] <- structure(
    as.integer(level),
    levels = as.character(seq_len(ncol(loadings))),
    class = "factor"
  )
  cells
}

# The mean's columns for a target, centred as the training rows were.
mean_columns <- function(form, fit, rows, target) {
  linear <- fit$design$linear
  included <- target$included[seq_along(linear$labels)] != 0
  origin <- target_origin(fit, target, utils::tail(form$origin, length(linear$names)))
  columns <- column_matrix(linear_columns(fit$design, rows, included)) -
    rep(origin, each = rows$count)
  cbind(if (linear$intercept) rep(target$constant, rows$count), columns)
}

# The observed cells, a row after another, which is the order that a Kronecker product needs.
training_cells <- function(form, design, rows, held) {
  found <- response_cells(form, standard_responses(form, design, rows))
  level <- (found$places - 1) %% length(form$kept) + 1
  columns <- mean_columns(form, list(design = design), rows, whole_target(list(design = design)))
  index <- (found$places - 1) %/% length(form$kept) + 1
  cells <- cell_rows(rows, as.integer(index), found$loadings, columns, level)
  cells$values[[design$response]] <- found$values
  precisions <- if (isTRUE(all(held > 0))) noise_precisions(form, held)[level] else found$precisions
  if (!is.null(precisions)) {
    cells$weights <- row_weights(cells) * precisions
  }
  cells$places <- found$places
  cells
}

noise_precisions <- function(form, held) {
  (diag(form$loadings[form$kept, , drop = FALSE]) / held[form$kept])^2
}

stacked_design <- function(form, design, cells) {
  names <- design$responses[form$kept]
  coefficients <- coefficient_names(list(design = design))
  inner <- axis_design(design)
  added <- function(label, ...) list(call = as.name(label), sources = label, ...)
  inner$variables[[loadings_label]] <- added(loadings_label, width = length(names))
  inner$variables[[mean_label]] <- added(mean_label, width = length(names) * length(coefficients))
  terms <- stats::terms(stats::reformulate(c("0", if (length(coefficients) > 0) mean_label)))
  inner$linear <- describe_linear(terms, inner$variables, cells)
  inner$linear$names <- paste0(
    rep(names, each = length(coefficients)),
    ":",
    coefficients,
    recycle0 = TRUE
  )
  own <- rep_len(may_be_aliased(design), length(design$linear$names))
  inner$linear$may_be_aliased <- rep(c(if (design$linear$intercept) FALSE, own), length(names))
  inner
}

# A term times the covariance of the responses, whose SDs are `sds`.
stacked_term <- function(term, name, sds) {
  leaves <- kernel_leaves(term)
  if (any(vapply(leaves, function(leaf) is_estimated(leaf$sd), NA))) {
    abort("With several responses a term has an SD for each, so `sd` must not be `estimated()`.")
  }
  own <- list(
    type = "effects",
    inputs = list(as.name(loadings_label)),
    intercept = FALSE,
    name = name
  )
  if (term$type == "effects" && length(term$inputs) == 0) {
    return(structure(c(own, list(groups = term$groups)), class = "woodbury_kernel"))
  }
  if (all(vapply(leaves, function(leaf) is.numeric(leaf$sd), NA))) {
    own$held <- 1 / sds
  } else if (term$type == "effects") {
    # The slopes' own SDs set the term's size.
    own$held <- replace(NA * sds, 1, 1 / sds[1])
  }
  structure(own, class = "woodbury_kernel") * term
}

# The form with its one part, for a basis.
fit_stacked <- function(form, design, rows, settings, noise) {
  held <- noise$given$held
  if (!all(is.na(unlist(noise$given[-1])))) {
    abort(
      "With several responses `gpr()` takes `noise_sd` as numbers, NULL or a formula, ",
      "not `estimated()`."
    )
  }
  count <- length(form$kept)
  check_memory(
    3 *
      as.double(rows$count) *
      count *
      (count * (length(form$origin) + 1) + length(rows$values) + 10),
    paste("A fit to", counted(as.double(rows$count) * count, "cell")),
    "Use fewer rows or responses"
  )
  cells <- training_cells(form, design, rows, held)
  sds <- diag(form$loadings[form$kept, , drop = FALSE])
  terms <- kernel_terms(settings$kernel)
  settings$kernel <- Reduce(`+`, Map(stacked_term, terms, term_names(settings$kernel), list(sds)))
  if (length(terms) == 1 && cells$count == count * rows$count) {
    settings$method$responses <- count
  }
  labels <- c(if (anyNA(held) && count > 1) level_label, unique(noise_labels(noise)))
  inner <- new_noise(if (!anyNA(held)) as.double(held[1] > 0), lapply(labels, str2lang), cells)
  part <- new_part(
    learn_gpr(stacked_design(form, design, cells), cells, settings, inner),
    cells,
    "gpr",
    NULL
  )
  with_stacked_part(form, part, design, noise)
}

with_stacked_part <- function(form, part, design, noise) {
  form$parts <- list(part)
  counts <- tabulate(part$rows$values[[level_label]], length(form$kept)) - length(form$origin)
  form$log_evidence <- part$model$log_evidence -
    sum(counts * log(diag(form$loadings[form$kept, , drop = FALSE])))
  form$method <- part$model$method
  form$trouble <- part$model$trouble
  form$label <- paste0("fitted together", if (!is.null(form$shared)) ", with correlated noise")
  form$held <- noise$given$held
  class(form) <- "woodbury_stacked"
  form$noise_sds <- exp(
    stacked_report(form, function(noise, values) log_noise_sds(form, noise))$mean
  )
  form
}

#' @export
condition_form.woodbury_stacked <- function(form, fit, rows) {
  rows <- active_rows(rows)
  cells <- training_cells(form, fit$design, rows, form$held)
  part <- form$parts[[1]]
  if (cells$count < rows$count * length(form$kept) && part$model$method$name == "kronecker") {
    part$model$method <- new_method("exact")
  }
  with_form(fit, with_stacked_part(form, refit_to(part, cells, FALSE), fit$design, fit$noise), rows)
}
