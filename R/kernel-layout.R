# The input matrix that the core reads, and the `layout` that says what its columns are.
#
# Each column of each variable that the kernel uses comes first, as it is. Then come the variables
# that are `known` (their levels' places in a given covariance) and those that are `recoded`: a time
# by the clock of a `zone`, or a factor by its `contrasts`. A column's `reading` says which it is.

input_layout <- function(kernel, design) {
  variables <- design$variables
  labels <- unique(labels_of(unlist(kernel_expressions(kernel), FALSE)))
  widths <- integer(length(labels))
  is_level <- logical(length(labels))
  names <- spherical <- prototypes <- vector("list", length(labels))
  names(prototypes) <- labels
  for (k in seq_along(labels)) {
    prototypes[k] <- list(variable_prototype(design, labels[k]))
    variable <- variables[[labels[k]]]
    widths[k] <- variable$width
    is_level[k] <- !is.null(variable$levels)
    spherical[[k]] <- seq_len(widths[k]) <= 3 * is_on_sphere(variable$call)
    names[[k]] <- replace(column_names(variable, labels[k]), spherical[[k]], labels[k])
  }
  layout <- list(
    labels = labels,
    owner = rep(labels, widths),
    spherical = as.logical(unlist(spherical)),
    name = as.character(unlist(names)),
    is_level = rep(is_level, widths),
    reading = rep("plain", sum(widths)),
    levels = if (any(is_level)) lapply(variables[labels], `[[`, "levels"),
    prototypes = prototypes
  )
  leaves <- kernel_leaves(kernel)
  for (leaf in leaves) {
    if (has_given_levels(leaf)) layout <- with_known_column(layout, leaf)
  }
  for (leaf in leaves) {
    if (leaf$type == "effects") {
      layout <- with_contrast_columns(layout, leaf, variables)
    }
    if (follows_clock(leaf)) layout <- with_clock_columns(layout, leaf)
  }
  layout
}

# Whether a variable's first three columns are a place on the sphere.
is_on_sphere <- function(call) {
  is.call(call) && call_name(if (call_name(call) == "cbind") call[[2]] else call) == "lonlat"
}

with_columns <- function(layout, label, reading, names = label) {
  added <- list(owner = label, spherical = FALSE, name = names, reading = reading)
  added <- lapply(c(added, is_level = reading == "known"), rep_len, length(names))
  replace(layout, names(added), Map(c, layout[names(added)], added))
}

columns_of <- function(layout, label, reading = "plain") {
  which(layout$owner == label & layout$reading == reading)
}

known_column <- function(leaf) {
  if (is.null(leaf$sparse)) {
    return(list(label = labels_of(leaf$inputs), levels = rownames(leaf[["cov"]])))
  }
  list(
    label = labels_of(leaf$inputs),
    levels = leaf$sparse$levels %||% as.character(seq_along(leaf$sparse$diagonal)),
    argument = given_argument(leaf) %||% "neighbours"
  )
}

with_known_column <- function(layout, leaf) {
  own <- known_column(leaf)
  layout$known <- c(layout$known, list(own))
  with_columns(layout, own$label, "known")
}

# Treatment contrasts need no columns, since the core can indicate a level.
with_contrast_columns <- function(layout, leaf, variables) {
  for (label in setdiff(labels_of(leaf$inputs), layout$owner[layout$reading == "contrasts"])) {
    levels <- variables[[label]]$levels
    contrasts <- if (length(levels) > 1) variable_contrasts(variables[[label]])
    if (
      is.null(contrasts) || identical(unname(contrasts), diag(length(levels))[, -1, drop = FALSE])
    ) {
      next
    }
    layout$recoded <- c(layout$recoded, list(list(label = label, contrasts = unname(contrasts))))
    names <- paste0(label, colnames(contrasts) %||% seq_len(ncol(contrasts)))
    layout <- with_columns(layout, label, "contrasts", names)
  }
  layout
}

variable_contrasts <- function(variable) {
  column <- factor(variable$levels, variable$levels, ordered = variable$ordered)
  attr(column, "contrasts") <- variable$contrasts
  as.matrix(stats::contrasts(column))
}

follows_clock <- function(leaf) is.character(leaf$period) && all(leaf$period %in% clock_periods)

with_clock_columns <- function(layout, leaf) {
  for (label in setdiff(labels_of(leaf$inputs), layout$owner[layout$reading == "clock"])) {
    zone <- clock_zone(layout$prototypes[[label]])
    if (!is.null(zone)) {
      layout$recoded <- c(layout$recoded, list(list(label = label, zone = zone)))
      layout <- with_columns(layout, label, "clock")
    }
  }
  layout
}

# A daily cycle's neighbours read its clock too, which keeps a series on one input. Other cycles,
# such as a tide, and the place of a change keep to the time that has passed.
leaf_columns <- function(leaf, layout) {
  if (has_given_levels(leaf)) {
    is_own <- function(column) identical(column, known_column(leaf))
    return(which(layout$reading == "known")[Position(is_own, layout$known)])
  }
  may_read_clock <- !is.null(layout$recoded) &&
    (follows_clock(leaf) || !leaf$type %in% c("periodic", "change", "group"))
  columns <- integer()
  for (label in labels_of(leaf$inputs)) {
    own <- if (may_read_clock) columns_of(layout, label, "clock")
    columns <- c(columns, if (length(own) > 0) own else columns_of(layout, label))
  }
  columns
}

kernel_inputs <- function(covariance, rows) {
  layout <- covariance$layout
  values <- lapply(rows$values[layout$labels], unclass)
  for (own in layout$known) {
    places <- known_places(rows$values[[own$label]], own$levels, own$label, own$argument %||% "cov")
    values <- c(values, list(places))
  }
  for (own in layout$recoded) {
    plain <- values[[own$label]]
    recoded <- if (is.null(own$zone)) own$contrasts[plain, ] else on_clock(plain, own$zone)
    values <- c(values, list(recoded))
  }
  inputs <- as.double(unlist(values, FALSE, FALSE))
  dim(inputs) <- c(rows$count, length(layout$owner))
  inputs
}
