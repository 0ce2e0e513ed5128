# Responses that are fitted one by one. Their errors have the correlations of their residuals.

learn_apart <- function(design, rows, settings, noise) {
  summaries <- if (is.null(settings$kernel)) response_summaries(design, rows, settings, noise)
  parts <- lapply(seq_along(design$responses), function(k) {
    own <- response_rows(design, rows, k)
    fields <- withCallingHandlers(
      learn_function(
        response_design(design, k),
        own,
        settings,
        noise_for(noise, k),
        summaries[[k]]
      ),
      woodbury_error = function(error) {
        abort("For `", design$responses[k], "`: ", conditionMessage(error))
      }
    )
    new_part(fields, own, if (is.null(settings$prior)) "gpr" else "blr", k)
  })
  apart_form(parts, design)
}

apart_form <- function(parts, design) {
  form <- list(
    parts = parts,
    method = parts[[1]]$model$method,
    label = "each fitted alone",
    noise_sds = vapply(parts, noise_level, 0),
    log_evidence = sum(vapply(parts, function(part) part$model$log_evidence, 0)),
    trouble = notes_of_parts(parts, design$responses)
  )
  structure(form, class = "woodbury_apart")
}

# One pass over many complete rows serves all the responses, a few dozen at a time.
response_summaries <- function(design, rows, settings, noise) {
  values <- response_matrix(design, rows)
  width <- length(design$linear$names)
  is_plain <- length(noise$bases) == 0 && settings$solver != "dual" && !anyNA(values)
  if (!is_plain || rows$count < max(1000, 2 * width)) {
    return(NULL)
  }
  columns <- linear_columns(design, rows)
  of_batch <- function(batch) {
    whole <- summarise_columns(columns, values[, batch, drop = FALSE], rows$weights)
    lapply(width + seq_along(batch), function(last) {
      kept <- c(seq_len(width), last)
      lower <- whole$lower[kept, kept, drop = FALSE]
      lower[width + 1, width + 1] <- sqrt(sum(whole$lower[last, (width + 1):last]^2))
      replace(whole, c("means", "lower"), list(whole$means[kept], lower))
    })
  }
  all <- seq_len(ncol(values))
  do.call(c, unname(lapply(split(all, (all - 1) %/% max(width, 32)), of_batch)))
}

#' @export
function_view.woodbury_apart <- function(form, fit, k, memo) form$parts[[k]]

#' @export
condition_form.woodbury_apart <- function(form, fit, rows) {
  rows <- active_rows(rows)
  parts <- lapply(seq_along(form$parts), function(k) {
    part <- form$parts[[k]]
    labels <- input_labels(fit$design)
    part$design$variables[labels] <- fit$design$variables[labels]
    seal_fit(refit_to(part, response_rows(fit$design, rows, k), FALSE))
  })
  with_form(fit, apart_form(parts, fit$design), rows)
}

# A column of length 1 for each response, with zeros in its gaps.
unit_residuals <- function(form, fit) {
  observed <- !is.na(response_matrix(fit$design, active_rows(fit$rows)))
  residuals <- 0 * observed
  residuals[observed] <- unlist(lapply(form$parts, function(part) {
    plain_residuals(part, part$rows, TRUE)
  }))
  structure(
    scale_columns(residuals, 1 / sqrt(colSums(residuals^2) + 1e-300)),
    observed = observed + 0
  )
}

# Estimates go together only as far as they come from the same rows.
error_correlations <- function(form, fit) {
  residuals <- unit_residuals(form, fit)
  `diag<-`(multiply(residuals, residuals, transpose_left = TRUE), 1)
}

#' @export
noise_root.woodbury_apart <- function(form, fit) {
  residuals <- unit_residuals(form, fit)
  observed <- attr(residuals, "observed")
  if (all(observed == 1) && nrow(residuals) < ncol(residuals)) {
    return(t(residuals))
  }
  shared <- multiply(residuals^2, observed, transpose_left = TRUE)
  correlations <- error_correlations(form, fit) / sqrt(shared * t(shared) + 1e-300)
  root <- symmetric_root(`diag<-`(correlations, 1))
  root / sqrt(rowSums(root^2))
}

symmetric_root <- function(covariance) {
  if (nrow(covariance) == 0) {
    return(covariance)
  }
  axes <- core(core_spectrum, covariance)
  outer_square(scale_columns(axes$vectors, pmax(axes$values, 0)^0.25))
}

# The joint covariance with these blocks on its diagonal. Where they are multiples of one matrix, as
# under a flat prior, it is exact. Rows are brought to one size first, as their units may differ.
correlated_blocks <- function(blocks, correlations) {
  roots <- lapply(blocks, function(block) {
    sds <- sqrt(diag(block))
    sds * symmetric_root(block / outer(sds + 1e-150, sds + 1e-150))
  })
  size <- nrow(blocks[[1]])
  outer_square(do.call(rbind, roots)) * kronecker(correlations, matrix(1, size, size))
}

#' @export
joint_posterior.woodbury_apart <- function(form, fit, rows, target, wanted) {
  correlations <- error_correlations(form, fit)
  each <- function(wanted) lapply(form$parts, posterior_of, rows, target, wanted)
  if (wanted == "covariance") {
    at <- each("covariance")
    return(list(
      mean = unlist(Map(mixed_mean, form$parts, lapply(at, `[[`, "mean"))),
      covariance = correlated_blocks(lapply(at, `[[`, "covariance"), correlations)
    ))
  }
  moments <- Map(matched_moments, form$parts, each("variance"))
  sds <- lapply(moments, function(own) sqrt(own$variance))
  scores <- Map(
    function(at, own, sd) c(at$draws - own$mean) / (sd + 1e-150),
    each("draws"),
    moments,
    sds
  )
  mixed <- multiply(do.call(cbind, scores), symmetric_root(correlations))
  draws <- lapply(seq_along(sds), function(k) {
    moments[[k]]$mean + sds[[k]] * matrix(mixed[, k], rows$count)
  })
  list(draws = do.call(rbind, draws))
}

#' @export
response_coefficients.woodbury_apart <- function(form, fit, wanted) {
  list(
    mean = do.call(cbind, lapply(form$parts, coefficient_estimates)),
    covariance = if (wanted == "covariance") {
      correlated_blocks(lapply(form$parts, coefficient_covariance), error_correlations(form, fit))
    }
  )
}
