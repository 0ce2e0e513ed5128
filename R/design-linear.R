# The linear terms of a formula, as columns. A numeric variable that is a term on its own is used
# where it lies; only factors and interactions go through model.matrix().

# `terms` restricted to some of its terms, without a response or offsets.
restrict_terms <- function(terms, wanted) {
  factors <- attr(terms, "factors")[, wanted, drop = FALSE]
  used <- rowSums(factors) > 0
  structure(
    stats::reformulate(colnames(factors), env = baseenv()),
    variables = attr(terms, "variables")[c(TRUE, used)],
    factors = factors[used, , drop = FALSE],
    term.labels = colnames(factors),
    order = attr(terms, "order")[wanted],
    intercept = attr(terms, "intercept"),
    response = 0L,
    class = c("terms", "formula")
  )
}

# The expressions in a formula, named by their labels.
term_calls <- function(terms) {
  calls <- as.vector(attr(terms, "variables"), "list")[-1]
  names(calls) <- labels_of(calls)
  calls
}

# For each term, the labels of its variables.
term_variables <- function(terms) {
  members <- vector("list", length(attr(terms, "term.labels")))
  labels <- if (length(members) > 0) labels_of(as.vector(attr(terms, "variables"), "list")[-1])
  factors <- attr(terms, "factors") > 0
  for (term in seq_along(members)) {
    members[[term]] <- labels[factors[, term]]
  }
  members
}

# The names that lm() gives to a numeric variable's coefficients.
column_names <- function(variable, prefix) {
  if (!is.null(variable$gathered)) {
    variable$names %||% paste0("x", seq_len(variable$width))
  } else if (variable$width == 1) {
    prefix
  } else {
    paste0(prefix, variable$names %||% seq_len(variable$width))
  }
}

describe_linear <- function(terms, variables, rows) {
  labels <- attr(terms, "term.labels")
  # Most terms are one variable, whose label is the term's.
  is_simple <- all(attr(terms, "order") == 1L, match(labels, names(variables), 0L) > 0L)
  members <- if (is_simple) as.vector(labels, "list") else term_variables(terms)
  uses <- unlist(members)
  shared <- uses[match(uses, uses) != seq_along(uses)]
  plain <- logical(length(labels))
  names <- vector("list", length(labels))
  for (term in seq_along(labels)[lengths(members) == 1]) {
    variable <- variables[[members[[term]]]]
    if (is.null(variable$levels) && !any(shared == members[[term]])) {
      plain[term] <- TRUE
      names[[term]] <- column_names(variable, labels[term])
    }
  }
  linear <- list(
    labels = labels,
    variables = members,
    plain = plain,
    intercept = attr(terms, "intercept") == 1
  )
  if (!all(plain)) {
    linear$terms <- restrict_terms(terms, !plain)
    own <- lapply(variables[unique(unlist(members[!plain]))], `[[`, "contrasts")
    linear$contrasts <- Filter(Negate(is.null), own)
    width <- sum(vapply(
      members[!plain],
      function(own) {
        prod(vapply(
          variables[own],
          function(variable) max(variable$width, length(variable$levels)),
          0
        ))
      },
      0
    ))
    check_memory(
      2 * width * (width + rows$count),
      paste("Coding the factors as", counted(width, "column")),
      "Use `k_group()` in `gpr()` for a factor with many levels"
    )
    coded <- coded_matrix(linear, variables, subset_rows(rows, 1))
    linear$contrasts <- attr(coded, "contrasts")
    names[!plain] <- lapply(seq_len(sum(!plain)), function(k) {
      colnames(coded)[attr(coded, "assign") == k]
    })
  }
  c(
    linear,
    list(names = as.character(unlist(names)), assign = rep(seq_along(labels), lengths(names)))
  )
}

coded_matrix <- function(linear, variables, rows) {
  labels <- names(term_calls(linear$terms))
  frame <- Map(
    function(value, variable) {
      if (is.null(variable$levels)) {
        return(value)
      }
      # model.matrix() refuses a factor with one level, which is only a constant.
      if (length(variable$levels) == 1) {
        return(rep(1, length(value)))
      }
      structure(
        value,
        levels = variable$levels,
        class = c(if (variable$ordered) "ordered", "factor")
      )
    },
    rows$values[labels],
    variables[labels]
  )
  frame <- structure(
    frame,
    class = "data.frame",
    row.names = c(NA, -rows$count),
    terms = linear$terms
  )
  stats::model.matrix(linear$terms, frame, if (length(linear$contrasts) > 0) linear$contrasts)
}

# The columns without the intercept, in the form that the core reads. Terms that are not
# `included` are zero.
linear_columns <- function(design, rows, included = TRUE) {
  linear <- design$linear
  blocks <- vector("list", length(linear$labels))
  blocks[linear$plain] <- rows$values[unlist(linear$variables[linear$plain])]
  if (!all(linear$plain)) {
    check_memory(
      2 * rows$count * sum(!linear$plain[linear$assign]),
      paste("Coding the factors of", counted(rows$count, "row")),
      "Use fewer rows at a time"
    )
    coded <- coded_matrix(linear, design$variables, rows)
    blocks[!linear$plain] <- lapply(seq_len(sum(!linear$plain)), function(k) {
      coded[, attr(coded, "assign") == k, drop = FALSE]
    })
  }
  if (!all(included)) {
    blocks[!included] <- lapply(blocks[!included], `*`, 0)
  }
  list(blocks = blocks, rows = rows$count)
}

offset_of <- function(design, rows) {
  if (length(design$offsets) == 0) 0 else c(Reduce(`+`, rows$values[design$offsets]))
}

# The response less the offsets.
response_of <- function(design, rows) {
  response <- to_power(rows$values[[design$response]], design$power)
  if (length(design$offsets) > 0) response - offset_of(design, rows) else response
}

as_columns <- function(values) list(blocks = list(values), rows = nrow(values))

column_matrix <- function(columns) core(core_columns, columns, "matrix")

# The columns with the intercept, as from model.matrix().
model_matrix <- function(design, rows) {
  linear <- design$linear
  values <- cbind(
    if (linear$intercept) rep(1, rows$count),
    column_matrix(linear_columns(design, rows))
  )
  structure(
    values,
    dimnames = list(row_names(rows), c(if (linear$intercept) "(Intercept)", linear$names)),
    assign = c(if (linear$intercept) 0L, linear$assign),
    contrasts = if (length(linear$contrasts) > 0) linear$contrasts
  )
}

# The weighted `means` of columns, their sums of `squares` about those, and their `sds`, which are
# root mean squares without an intercept.
column_moments <- function(columns, weights = NULL, intercept = TRUE) {
  core(core_columns, c(columns, list(weights = weights, intercept = intercept)), "moments")
}
