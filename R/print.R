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

shortened <- function(labels, width) {
  ifelse(nchar(labels, "width") > width, paste0(strtrim(labels, width - 3), "..."), labels)
}

# The longest labels are cut, as far as 12 characters, so that a row fits on a line.
print_table <- function(title, table, most, digits = 4) {
  if (NROW(table) == 0) {
    return(invisible())
  }
  cat("\n", shortened(title, getOption("width") - 1), ":\n", sep = "")
  shown <- as.list(as.data.frame(utils::head(table, most)))
  if (is.matrix(table)) {
    shown <- c(list(utils::head(rownames(table), most)), shown)
  }
  is_number <- vapply(shown, is.numeric, NA)
  cells <- Map(
    function(column, name) {
      c(
        name,
        if (is.numeric(column)) {
          ifelse(is.na(column) & name != "estimate", "", number(column, digits))
        } else {
          as.character(column)
        }
      )
    },
    shown,
    names(shown)
  )
  widths <- vapply(cells, function(column) max(nchar(column, "width")), 0)
  while (sum(widths + 1) >= getOption("width") && any(widths[!is_number] > 12)) {
    widest <- which.max(widths * !is_number)
    widths[widest] <- widths[widest] - 1
  }
  cells <- Map(format, Map(shortened, cells, widths), justify = ifelse(is_number, "right", "left"))
  # Columns that still do not fit go below, beside the first again.
  block <- cumsum(widths[-1] + 1) %/%
    max(
      getOption("width") -
        widths[1] -
        1 -
        max(widths[-1]) * (sum(widths + 1) >= getOption("width")),
      1
    )
  for (own in split(cells[-1], block)) {
    writeLines(trimws(do.call(paste, unname(c("", cells[1], own))), "right"))
  }
  if (nrow(table) > most) cat("... and ", counted(nrow(table) - most, "more row"), "\n", sep = "")
}

# A kernel that can shift the whole function takes the intercept's meaning, as cut points do.
hides_intercept <- function(fit) {
  !all(fit$model$term_is_grouped) || takes(fit$design, "ordered_levels")
}

without_intercept <- function(coefficients, hides) {
  if (!isTRUE(hides)) {
    return(coefficients)
  }
  take_rows(
    coefficients,
    !endsWith(rownames(coefficients) %||% names(coefficients) %||% character(), "(Intercept)")
  )
}

linear_kernel_notes <- function(fit) {
  covariance <- if (is_regression(fit)) fit$model$covariance
  note <- function(leaf) {
    paste0(
      "The SD in ",
      covariance$parameters$term[leaf$sd],
      " is that of a slope on ",
      if (all(leaf$divisor == 1)) "the columns as they are." else "standardised columns."
    )
  }
  vapply(Filter(function(leaf) leaf$type == "linear" && leaf$sd > 0, covariance$leaves), note, "")
}

model_title <- function(fit) {
  switch(
    setdiff(class(fit), c("woodbury_responses", "woodbury_table"))[1],
    woodbury_blr = "Bayesian linear regression",
    woodbury_gpr = "Gaussian process regression",
    woodbury_ppca = if (length(fit$noise$sd) > 1) "Factor analysis" else "Probabilistic PCA",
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

describe_latent_noise <- function(fit) {
  rows <- fit$noise$table
  if (is.null(rows)) {
    return(c(`Noise SD` = describe_noise(fit)))
  }
  span <- function(name) {
    values <- rows$estimate[rows$parameter == name]
    if (length(values) > 0) paste(unique(number(range(values))), collapse = " to ")
  }
  c(`Noise SD` = span("noise_sd"), `SD of log row size` = span("size_sd"))
}

describe_integration <- function(fit) {
  parts <- Filter(is_integrated, form_of(fit)$parts %||% list(fit))
  if (length(parts) > 0) {
    covariance <- parts[[1]]$model$covariance
    varied <- lapply(parts, function(part) mixture_of(part)$varied)
    terms <- unique(covariance$parameters$term[covariance$free][sort(unlist(varied))])
    paste0("integrated over", if (all(lengths(varied) > 0)) paste(" for", toString(terms)))
  } else if (!is_classical(fit) && !all(hyperparameters(fit)$fixed)) {
    "plugged in"
  }
}

header_fields <- function(fit) {
  model <- fit$model
  kind <- likelihood_kind(fit)
  evidence <- paste0(
    format(round(log_likelihood(fit), 2), nsmall = 2),
    if (kind != "exact") paste0(" (", kind, ")")
  )
  if (!is_regression(fit)) {
    return(c(
      Rows = describe_rows(fit),
      Columns = paste0(length(model$standard$scale), if (model$standard$scaled) " (scaled)"),
      `Missing cells` = if (model$missing_cells > 0) model$missing_cells,
      Dimensions = paste0(
        latent_ndim(fit),
        if (!is.null(model$position_sds)) {
          paste0(" (", sum(colSums(model$positions != 0) > 0), " in use)")
        }
      ),
      Kernel = if (!is.null(model$kernel)) format(model$kernel),
      Method = if (!is.null(model$method)) format(model$method),
      Families = if (!is.null(model$table)) describe_column_families(fit$design$table),
      `Linear dimensions` = if (!is.null(model$score_units)) length(model$score_units),
      Loadings = if (!is.null(model$doubt %||% model$table$doubt)) "integrated over",
      Positions = if (isTRUE(model$is_integrated)) "integrated over",
      describe_latent_noise(fit),
      `Log likelihood` = evidence
    ))
  }
  c(
    Formula = gsub(gathered_label, "<matrix>", deparse1(stats::formula(fit)), fixed = TRUE),
    describe_parameter_formulas(fit),
    Rows = describe_rows(fit),
    Responses = if (has_responses(fit)) describe_responses_line(fit),
    Prior = if (!is.null(model$settings$prior)) format(model$settings$prior),
    Family = describe_family(fit),
    Classes = if (is_factor_response(fit$design)) toString(fit$design$classes),
    Method = format(model$method),
    Hyperparameters = describe_integration(fit),
    `Noise SD` = if (has_noise(fit)) describe_noise(fit),
    stats::setNames(evidence, if (is_maximised(fit)) "Log likelihood" else "Log evidence")
  )
}

# Hyperparameters for reading: blanks for repeats and for what does not apply.
readable_hyperparameters <- function(table) {
  if (nrow(table) == 0) {
    return(table)
  }
  table$input[is.na(table$input)] <- ""
  table$term <- ifelse(c(FALSE, table$term[-1] == table$term[-nrow(table)]), "", table$term)
  table$parameter[table$fixed] <- paste(table$parameter[table$fixed], "(held)")
  table[names(table) != "fixed" & (!names(table) %in% c("lwr", "upr") | !all(is.na(table$lwr)))]
}

# A Matern 1/2 term can take the noise, as an autoregression does.
has_rough_term <- function(covariance) {
  any(vapply(covariance$leaves, is_rough, NA, covariance$values))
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
    if (isTRUE(model$noise_free) && !has_rough_term(model$covariance)) {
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
  if (!is.null(x$model$covariance) || any(form_of(x)$has_kernel)) {
    table <- hyperparameters(x)
    table <- table[!grepl("(^|: )(noise|family)$", table$term), ]
    print_table("Kernel", readable_hyperparameters(table)[1:4], 12)
  }
  if (is_regression(x)) {
    coefficients <- without_intercept(stats::coef(x), hides_intercept(x))
    if (is.matrix(coefficients)) {
      print_table(
        "Coefficients",
        coefficients[, seq_len(min(ncol(coefficients), 6)), drop = FALSE],
        12
      )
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
    others <- parameter_coefficients(x, 0.95)
    print_table("Coefficients of the parameters", others[, "estimate", drop = FALSE], 12)
    print_table("Cut points", cut_points(x)[, "estimate", drop = FALSE], 12)
  } else if (!is.null(x$model$shares)) {
    cat("\nShare of variance:\n")
    print(round(stats::setNames(x$model$shares, dimension_names(latent_ndim(x))), 3))
  }
  print_trouble(fit_notes(x))
  invisible(x)
}
