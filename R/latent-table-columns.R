# The families of a table's columns. A design's `table` has the distinct `families`, each with its
# `name`, `constants` and any `classes`, and each column's number among those as `kinds`. A class is
# coded by its number.

# The sites of a column of unordered classes take room for each two classes.
most_column_classes <- 64

is_plain_family <- function(family) is.null(family) || identical(family, "gaussian")

# The families that were asked for: `all` for every column, or some `by_name`. Neither is "auto".
read_column_families <- function(family) {
  if (identical(family, "auto")) {
    return(list())
  }
  is_list <- !inherits(family, "family") && (is.list(family) || !is.null(names(family)))
  if (!is_list) {
    return(list(all = read_column_family(family)))
  }
  holds <- !is.null(usable_names(names(family)))
  check_rule(holds, family, "family", "one family, \"auto\", or a list that is named by column")
  list(by_name = lapply(Filter(function(own) !identical(own, "auto"), family), read_column_family))
}

read_column_family <- function(family) {
  own <- read_family(family)
  entry <- families[[own$name]]
  # These need risk sets, trials, a second function or a bound on the first.
  needs_more <- own$name %in%
    c("cox", "box_cox", "betabinomial", "binomial_log") ||
    !is.null(entry$core$inner)
  if (needs_more || !entry$link %in% (if (entry$has_noise) "identity" else unbounded_links)) {
    abort("A latent variable model's `family` cannot be `", entry$typed, "`.")
  }
  if (!is.null(own$constants$formulas)) {
    abort("In a latent variable model, a family's parameters must not have formulas.")
  }
  own
}

unbounded_links <- c("log", "logit", "probit", "cloglog", "cauchit")

# For each column, the `variable` of the design that it is from.
column_variables <- function(design) {
  linear <- design$linear
  if (any(lengths(linear$variables) > 1)) {
    abort("With a `family`, `formula` must not have interactions.")
  }
  design$variables[unlist(linear$variables)]
}

raw_cells <- function(design, rows) {
  blocks <- lapply(rows$values[unlist(design$linear$variables)], function(value) {
    if (is.factor(value)) as.double(value) else value
  })
  column_matrix(list(blocks = blocks, rows = rows$count))
}

# The design with its `table`, unless every column is normal.
with_column_families <- function(design, rows, asked, is_logical = FALSE) {
  variables <- column_variables(design)
  names <- gsub("^`|`$", "", unlist(Map(column_names, variables, names(variables)), FALSE, FALSE))
  unknown <- setdiff(names(asked$by_name), names)
  if (length(unknown) > 0) {
    abort("`family` names ", ticked(unknown), ", but the columns are ", ticked(names), ".")
  }
  from <- rep(seq_along(variables), vapply(variables, `[[`, 0, "width"))
  cells <- raw_cells(design, rows)
  plain <- list(name = if (is_logical) "binomial" else "gaussian")
  each <- lapply(seq_along(names), function(j) {
    own <- (if (!is.null(asked$by_name)) asked$by_name[[names[j]]]) %||% asked$all
    column_family(own, variables[[from[j]]], cells[, j], names[j], plain)
  })
  distinct <- unique(each)
  if (any(vapply(distinct, `[[`, "", "name") != "gaussian")) {
    is_same <- function(own) vapply(each, identical, NA, own)
    kinds <- integer(length(each))
    for (k in seq_along(distinct)) {
      kinds[is_same(distinct[[k]])] <- k
    }
    design$table <- list(families = distinct, kinds = kinds, names = names)
  }
  design
}

# The family that was `asked` for, or else that of the column's type, with the column's classes.
column_family <- function(asked, variable, cells, name, plain) {
  levels <- variable$levels
  own <- asked %||%
    if (is.null(levels)) plain else list(name = if (variable$ordered) "ordinal" else "categorical")
  entry <- families[[own$name]]
  has_classes <- !is.null(entry$probabilities)
  if (is.null(levels) && !has_classes) {
    return(own)
  }
  refuse <- function(...) abort("With `", entry$typed, "`, the column `", name, "` must ", ...)
  if (is.null(levels)) {
    if (!all(is_whole(cells), na.rm = TRUE)) {
      refuse("be a factor, or have whole numbers.")
    }
    levels <- sort(unique(round(cells)))
  } else {
    check_levels_suit(entry, variable, refuse)
  }
  if (length(levels) > most_column_classes) {
    refuse("have at most ", most_column_classes, " classes, not ", length(levels), ".")
  }
  own$classes <- if (isTRUE(variable$logical)) as.logical(levels) else levels
  # Two classes need one function, and no cut points.
  if (has_classes && (length(levels) < 2 || length(levels) == 2 && entry$link == "logit")) {
    own$name <- "binomial"
  }
  own
}

check_levels_suit <- function(entry, variable, refuse) {
  count <- length(variable$levels)
  if (!any(c("two_levels", "ordered_levels", "levels") %in% entry$takes)) {
    refuse("be numeric, not ", if (variable$logical) "logical." else "a factor or text.")
  }
  if (count > 2 && "two_levels" %in% entry$takes) {
    refuse("have two levels, not ", count, ". Use `family_categorical()`.")
  }
  if (count > 2 && "ordered_levels" %in% entry$takes && !variable$ordered) {
    refuse("be an ordered factor. Use `ordered()`, or `family_categorical()`.")
  }
}

# What `read(family, entry)` gives for each column.
by_column <- function(table, read) {
  unlist(lapply(table$families, function(own) read(own, families[[own$name]])))[table$kinds]
}

# The cells, with each class's number. Those that their family rules out are an error.
table_cells <- function(design, rows) {
  table <- design$table
  cells <- raw_cells(design, rows)
  check_no_infinite_cells(cells, design)
  for (k in seq_along(table$families)) {
    own <- table$families[[k]]
    entry <- families[[own$name]]
    columns <- which(table$kinds == k)
    given <- cells[, columns, drop = FALSE]
    if (is.numeric(own$classes)) {
      cells[, columns] <- codes <- match(round(given, 8), own$classes)
      wrong <- which(is.na(codes) & !is.na(given))
      rule <- paste("the classes that it had in training,", listing(own$classes))
    } else {
      is_free <- !is.null(own$classes) || is.null(entry$allows)
      wrong <- if (!is_free) which(!entry$allows(given, 1))
      rule <- if ("two_columns" %in% entry$takes) "0 and 1" else entry$rule
    }
    if (length(wrong) > 0) {
      at <- arrayInd(wrong[1], dim(given))
      name <- table$names[columns[at[2]]]
      where <- paste(format(given[at]), "in row", row_names(rows)[at[1]])
      abort(
        "With `",
        entry$typed,
        "`, the column `",
        name,
        "` must hold ",
        rule,
        ", not ",
        where,
        "."
      )
    }
  }
  cells
}

# Columns with a noise are standardised, and the first of two classes becomes 0.
table_standard <- function(table, standard, is_scaled) {
  has_noise <- by_column(table, function(own, entry) entry$has_noise)
  is_pair <- by_column(table, function(own, entry) {
    !is.null(own$classes) && is.null(entry$probabilities)
  })
  list(
    centre = ifelse(has_noise, standard$centre, as.double(is_pair)),
    scale = ifelse(has_noise, standard$scale, 1),
    scaled = is_scaled
  )
}

# A column's cells in its own type.
decode_cells <- function(own, cells) {
  classes <- own$classes
  if (is.null(classes)) {
    return(cells)
  }
  # A class that was never seen has no name.
  cells <- pmin(cells, length(classes))
  if (is.character(classes)) factor(classes[cells], classes) else classes[cells]
}

# A matrix, or a data frame if some columns have levels.
decode_table <- function(design, cells, row_names = NULL) {
  table <- design$table
  columns <- lapply(seq_along(table$kinds), function(j) {
    decode_cells(table$families[[table$kinds[j]]], unname(cells[, j]))
  })
  names(columns) <- table$names
  if (all(vapply(columns, is.numeric, NA))) {
    return(matrix(
      unlist(columns),
      nrow(cells),
      ncol(cells),
      dimnames = list(row_names, table$names)
    ))
  }
  for (label in intersect(names(columns), names(design$variables))) {
    if (isTRUE(design$variables[[label]]$ordered)) columns[[label]] <- as.ordered(columns[[label]])
  }
  frame <- list2DF(columns, nrow(cells))
  if (!is.null(row_names)) {
    row.names(frame) <- make.unique(as.character(row_names))
  }
  frame
}
