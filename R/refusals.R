# The words for what the core refuses, and for trouble in a fit.

# `names` are those of the linear columns.
abort_refusal <- function(refusal, names = NULL) {
  message <- switch(
    refusal$cause,
    collinear = paste0(
      "Columns with a flat prior must not be collinear, but `",
      names[refusal$column],
      "` is a combination of ",
      if (length(refusal$involved) > 0) ticked(names[refusal$involved]) else "the intercept",
      ". Remove one of them, or use a normal prior."
    ),
    few_rows = paste0(
      "A flat prior needs at least as many rows as coefficients, or the columns are collinear, ",
      "but there are ",
      counted(refusal$count, "row"),
      " for ",
      refusal$coefficients,
      ". Use a normal prior."
    ),
    no_freedom = paste0(
      "Learning the noise needs more rows than coefficients with a flat prior, but there are only ",
      "as many: ",
      counted(refusal$count, "row"),
      ". Give `noise_sd`, or add rows."
    ),
    constant_column = paste0(
      "A column with a flat prior must vary in the rows that are fitted, but ",
      ticked(names[refusal$columns]),
      " does not."
    ),
    few_points = paste0(
      "Each of the kernel's ",
      refusal$groups,
      " groups needs inducing points of its own, but there are only ",
      refusal$points,
      ". Use `method = vecchia()`."
    ),
    unfactorised = paste0(
      "The covariance matrix could not be factorised at any starting value. Check the ",
      "hyperparameters that are given."
    ),
    dual_singular = paste0(
      "The noise is too small beside the prior for the dual form. Use `solver = \"primal\"`, or a ",
      "larger `noise_sd`."
    ),
    memory = solver_memory_message(refusal),
    sparse_fill = paste0(
      "These groups cross so much that their factor needs about ",
      signif(8 * refusal$cells / 1e9, 2),
      " GB of memory. Use fewer levels, or raise `options(woodbury.memory_limit = )`."
    ),
    large_grid = paste(
      "Some rows lie too far from the others for a grid of splines to reach them. Fit with",
      "`method = inducing()`."
    ),
    low_rank = paste(
      "The likelihood is not finite: `ndim` is too large for the rank of the",
      "observed cells."
    ),
    squares_overflow = paste(
      "The data must be small enough for their squares to be finite.",
      "Rescale them."
    ),
    squares_vanish = "The data must be large enough for their squares not to vanish. Rescale them."
  )
  abort(message, class = if (refusal$cause %in% c("collinear", "few_rows")) "woodbury_collinear")
}

bound_note <- function(what, value, range) {
  # A search ends on a bound exactly, or within rounding and its own tolerance of it.
  near <- 1.001
  side <- if (value <= range$lower * near) {
    "lower"
  } else if (value >= range$upper / near) {
    "upper"
  }
  if (range$lower < range$upper && !is.null(side)) {
    paste0(what, " ended on its ", side, " bound, ", signif(value, 3), ".")
  }
}

unconverged_note <- "The search for the hyperparameters stopped before it converged."

jitter_note <- function(jitter) {
  if (jitter > 0) {
    paste0(
      "The covariance was singular to working precision, so jitter with an SD of ",
      signif(sqrt(jitter), 2),
      " was added to it."
    )
  }
}

unknown_notes <- function(names, found) {
  aliased <- found$aliases$columns
  constant <- names[!seq_along(names) %in% c(found$basis$kept, aliased)]
  c(
    if (length(constant) > 0) {
      paste0(
        ticked(constant),
        " is constant, and so collinear with the intercept or zero. Its coefficient is NA."
      )
    },
    if (length(aliased) > 0) {
      paste0(
        ticked(names[aliased]),
        " is a combination of other columns, as an interaction has cells with too few rows. ",
        "Its coefficient is NA."
      )
    }
  )
}

# `names` are those of the linear columns.
sites_note <- function(found, names = NULL) {
  blamed <- names[found$unbounded_columns]
  if (!is.null(found$anchor) && length(blamed) == 0) {
    "The outcomes put no bound on the function, as when all are zero, so a weak prior holds it."
  } else if (isTRUE(found$unbounded) || length(blamed) > 0) {
    paste0(
      if (length(blamed) > 0) ticked(blamed) else "A column with a flat prior",
      " separates the outcomes, or nearly, as a level with only zeros does, so the data hardly ",
      "bound its ",
      if (is.null(found$anchor)) {
        "coefficient, and its estimate means nothing. Use `prior_normal()`."
      } else {
        "coefficient, and a weak prior holds it. Put it in a kernel or a group term."
      }
    )
  } else if (isFALSE(found$sites_settled)) {
    "The approximation to the posterior stopped before it converged."
  }
}
