# Printing and summarising fits.

# Aligned "Name: value" lines, with long values cut to `most_lines`.
print_fields <- function(fields, most_lines = 4) {
  labels <- format(paste0(names(fields), ":"))
  for (k in seq_along(fields)) {
    lines <- strwrap(fields[[k]], max(30, getOption("width") - nchar(labels[k]) - 1))
    if (length(lines) > most_lines) {
      lines <- c(lines[seq_len(most_lines - 1)], "...")
    }
    writeLines(paste(c(labels[k], rep(strrep(" ", nchar(labels[k])), length(lines) - 1)), lines))
  }
}

number <- function(values, digits = 4) vapply(values, format, "", digits = digits)

print_table <- function(title, table, most) {
  if (NROW(table) == 0) {
    return(invisible())
  }
  cat("\n", title, ":\n", sep = "")
  shown <- as.data.frame(utils::head(table, most))
  for (k in which(vapply(shown, is.numeric, NA))) {
    blank <- is.na(shown[[k]]) & names(shown)[k] != "estimate"
    cells <- format(c(names(shown)[k], ifelse(blank, "", number(shown[[k]]))), justify = "right")
    shown[[k]] <- cells[-1]
    names(shown)[k] <- cells[1]
  }
  print(shown, row.names = is.matrix(table), right = FALSE)
  if (nrow(table) > most) cat("... and ", counted(nrow(table) - most, "more row"), "\n", sep = "")
}

model_title <- function(fit) {
  switch(
    without(class(fit), "woodbury_responses")[1],
    woodbury_blr = "Bayesian linear regression",
    woodbury_gpr = "Gaussian process regression",
    woodbury_ppca = "Probabilistic PCA",
    woodbury_dual_ppca = "Dual probabilistic PCA",
    "Gaussian process latent variable model"
  )
}

describe_rows <- function(fit) {
  left_out <- c(
    `left out for missing values` = fit$design$dropped %||% length(fit$rows$omitted),
    `of weight 0` = sum(fit$rows$weights == 0)
  )
  notes <- c(
    paste(left_out, names(left_out))[left_out > 0],
    if (is.null(fit$rows)) "read in pieces"
  )
  paste0(
    format(fit$model$count, big.mark = ",", scientific = FALSE),
    if (length(notes) > 0) paste0(" (", toString(notes), ")")
  )
}

describe_noise <- function(fit) {
  labels <- unique(noise_labels(fit$noise))
  paste0(
    listing(number(stats::sigma(fit))),
    if (length(labels) > 0) paste(" typically, changing with", listing(labels)),
    if (!noise_is_estimated(fit$noise)) " (held)"
  )
}

describe_integration <- function(fit) {
  if (has_responses(fit)) {
    return(describe_integration(fit$model$form$parts[[1]]))
  }
  if (by_class(fit, is_integrated, function(each) any(unlist(each)))) {
    "integrated over"
  } else if (!is_classical(fit) && !all(hyperparameters(fit)$fixed)) {
    "plugged in"
  }
}

header_fields <- function(fit) {
  model <- fit$model
  kind <- likelihood_kind(fit)
  evidence <- paste0(
    format(round(model$log_evidence, 2), nsmall = 2),
    if (kind != "exact") paste0(" (", kind, ")")
  )
  if (!is_regression(fit)) {
    return(c(
      Rows = describe_rows(fit),
      Columns = paste0(length(model$standard$scale), if (model$standard$scaled) " (scaled)"),
      `Missing cells` = if (model$missing_cells > 0) model$missing_cells,
      Dimensions = paste0(
        latent_ndim(fit),
        if (!is.null(model$position_sds)) paste0(" (", sum(colSums(model$positions != 0) > 0), " in use)")
      ),
      Kernel = if (!is.null(model$kernel)) format(model$kernel),
      Method = if (!is.null(model$method)) format(model$method),
      Loadings = if (!is.null(model$doubt)) "integrated over",
      Positions = if (isTRUE(model$is_integrated)) "integrated over",
      `Noise SD` = describe_noise(fit),
      `Log likelihood` = evidence
    ))
  }
  c(
    Formula = gsub(gathered_label, "<matrix>", deparse1(stats::formula(fit)), fixed = TRUE),
    Rows = describe_rows(fit),
    Responses = if (has_responses(fit)) describe_responses_line(fit),
    Prior = if (!is.null(model$settings$prior)) format(model$settings$prior),
    Family = describe_family(fit),
    Classes = if (is_factor_response(fit$design)) toString(fit$design$classes),
    Method = format(model$method),
    Hyperparameters = describe_integration(fit),
    `Noise SD` = if (has_noise(fit)) describe_noise(fit),
    `Log evidence` = evidence
  )
}

# Hyperparameters for reading: blanks for repeats and for what does not apply.
readable_hyperparameters <- function(table) {
  if (nrow(table) == 0) {
    return(table)
  }
  table$input[is.na(table$input)] <- ""
  table$term <- ifelse(c(FALSE, table$term[-1] == table$term[-nrow(table)]), "", table$term)
  long <- nchar(table$term) > 28
  table$term[long] <- paste0(strtrim(table$term[long], 25), "...")
  table$parameter[table$fixed] <- paste(table$parameter[table$fixed], "(held)")
  table[names(table) != "fixed" & (!names(table) %in% c("lwr", "upr") | !all(is.na(table$lwr)))]
}

# Trouble, and what is worth a line but no warning.
fit_notes <- function(fit) {
  model <- fit$model
  c(
    character(),
    model$trouble,
    model$hint,
    default_kernel_note(fit),
    singular_note(model),
    if (isTRUE(model$noise_free)) {
      # With five rows or fewer for each hyperparameter, noisy data are often fitted exactly too.
      if (model$count > 5 * (sum(model$covariance$free) + 1)) {
        "The data look free of noise, so the noise SD is on its lower bound."
      } else {
        paste(
          "The noise SD is on its lower bound, but so few rows cannot tell noise from signal.",
          "Give `noise_sd` if it is known."
        )
      }
    }
  )
}

print_trouble <- function(trouble) {
  if (length(trouble) > 0) writeLines(c("", strwrap(paste("Note:", trouble), exdent = 2)))
}

#' @export
print.woodbury_fit <- function(x, ...) {
  x <- open_fit(x)
  cat(model_title(x), "\n\n", sep = "")
  print_fields(header_fields(x), 3)
  if (!is.null(x$model$covariance)) {
    table <- hyperparameters(x)
    table <- table[!grepl("(^|: )(noise|family)$", table$term), ]
    print_table("Kernel", readable_hyperparameters(table)[1:4], 12)
  }
  if (is_regression(x)) {
    coefficients <- stats::coef(x)
    if (is.matrix(coefficients)) {
      print_table("Coefficients", coefficients[, seq_len(min(ncol(coefficients), 6)), drop = FALSE], 12)
    } else if (length(coefficients) > 0) {
      cat(
        "\nCoefficients",
        if (length(coefficients) > 12) {
          paste(" (the first 12 of ", format(length(coefficients), big.mark = ","), ")", sep = "")
        },
        ":\n",
        sep = ""
      )
      print(number(utils::head(coefficients, 12)), quote = FALSE)
    }
    print_cut_points(cut_points(x))
  } else if (!is.null(x$model$shares)) {
    cat("\nShare of variance:\n")
    print(round(stats::setNames(x$model$shares, dimension_names(latent_ndim(x))), 3))
  }
  print_trouble(fit_notes(x))
  invisible(x)
}

#' Summarise a fit
#'
#' For a regression: the coefficients and hyperparameters with their 95% limits, the leave-one-out
#' scores, and the effective degrees of freedom \eqn{\sum_i \partial \hat y_i / \partial y_i}{sum of
#' d fitted[i] / d y[i]}. For a latent variable model: the loadings and each dimension's share of
#' the variance. Both list any trouble in fitting.
#'
#' @param object A fit.
#' @param ... Must be empty.
#' @return A list that prints as a report, with `hyperparameters` and `trouble`; for a regression,
#'   `coefficients`, `edf` and `leave_one_out` (see [cross_validate()]; `NULL` without the rows);
#'   and for a latent variable model, `loadings` and, if it is linear, `shares`.
#' @inherit gpr references
#' @examples
#' summary(gpr(Volume ~ Girth + Height, trees))
#' summary(ppca(USArrests, scale. = TRUE))
#' @export
summary.woodbury_fit <- function(object, ...) {
  check_dots_empty("summary", ...)
  object <- open_fit(object)
  result <- list(
    title = model_title(object),
    header = header_fields(object),
    hyperparameters = hyperparameters(object),
    trouble = fit_notes(object)
  )
  if (is_regression(object)) {
    result$coefficients <- coefficient_table(object, 0.95)
    result$cut_points <- cut_points(object)
    if (!is.null(object$rows) && object$model$count > 1) {
      rows <- active_rows(object$rows)
      left_out <- leave_one_out(object, rows)
      result$edf <- sum(leverages(left_out))
      result$leave_one_out <- held_out_scores(score_rows(object, left_out, rows))
      result$outliers <- outliers_of(object)
    }
  } else {
    result$loadings <- stats::coef(object)
    result$shares <- object$model$shares
  }
  structure(result, class = "woodbury_summary")
}

#' @export
print.woodbury_summary <- function(x, ...) {
  cat(x$title, "\n\n", sep = "")
  print_fields(c(x$header, `Effective df` = if (!is.null(x$edf)) number(x$edf, 3)), 10)
  print_table("Coefficients, with 95% limits", x$coefficients, 30)
  print_cut_points(x$cut_points)
  print_table("Loadings", x$loadings, 20)
  if (!is.null(x$shares)) {
    print_table(
      "Share of variance",
      matrix(
        round(c(x$shares, cumsum(x$shares)), 3),
        ncol = 2,
        dimnames = list(colnames(x$loadings), c("share", "cumulative"))
      ),
      20
    )
  }
  print_table(
    paste0("Hyperparameters", if (!is.null(x$coefficients)) ", with 95% limits"),
    readable_hyperparameters(x$hyperparameters),
    30
  )
  if (!is.null(x$leave_one_out)) {
    scores <- number(x$leave_one_out, 3)
    labels <- c(
      rmse = "RMSE",
      log_density = "log density",
      crps = "CRPS",
      coverage = "95% coverage",
      brier = "Brier score",
      accuracy = "accuracy"
    )
    shown <- paste(labels[names(x$leave_one_out)], scores)
    cat("\nLeave-one-out: ", toString(shown[!is.na(x$leave_one_out)]), "\n", sep = "")
  }
  if (!is.null(x$outliers)) {
    cat("\n")
    print_fields(c(
      `Rows taken for outliers` = if (length(x$outliers) > 0) toString(x$outliers) else "none"
    ))
  }
  print_trouble(x$trouble)
  invisible(x)
}
