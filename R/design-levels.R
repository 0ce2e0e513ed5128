# Levels: coding a column by them, and knowing one again when it comes in another form.

# A factor on `levels`, with any others that occur added after them.
as_levels <- function(column, levels) {
  if (is.factor(column) && identical(levels(column), levels)) {
    return(structure(as.integer(column), levels = levels, class = "factor"))
  }
  if (is.factor(column)) {
    seen <- which(tabulate(column, nlevels(column)) > 0)
    labels <- levels(column)[seen]
    column <- as.integer(column)
  } else {
    seen <- unique(column)
    seen <- seen[!is.na(seen)]
    labels <- as.character(seen)
  }
  places <- match(labels, levels)
  if (anyNA(places)) {
    levels <- union(levels, labels)
    places <- match(labels, levels)
  }
  structure(places[match(column, seen)], levels = levels, class = "factor")
}

unseen_levels <- function(value, levels) levels(value)[seq_len(nlevels(value)) > length(levels)]

# A double holds 15 digits, so longer identifiers are read as text.
has_long_integers <- function(column) {
  inherits(column, "integer64") &&
    any(abs(suppressWarnings(clean_column(column, "id"))) >= 1e15, na.rm = TRUE)
}

# The columns that `expressions` use only to tell rows apart.
identifying_columns <- function(expressions, groups) {
  makers <- c("factor", "as.factor", "as.character", "interaction", "paste", "paste0")
  symbols_of(c(groups, Filter(function(call) call_name(call) %in% makers, expressions)))
}

# Long integers in new data stay text if only variables with levels read them.
with_all_digits <- function(column, design, name) {
  is_number <- function(variable) name %in% variable$sources && is.null(variable$levels)
  as_text <- has_long_integers(column) && !any(vapply(design$variables, is_number, NA))
  if (as_text) as.character(column) else column
}

# Numbers that stand for groups are equal if they print the same, as 0.1 + 0.2 and 0.3 do.
round_groups <- function(values) {
  inexact <- which(values != round(values))
  replace(values, inexact, signif(values[inexact], 15))
}

# Spellings that mean the same: one Unicode normal form, and whole numbers written out. For labels
# that are known to be `numbers`, padding means nothing either.
plain_labels <- function(labels, numbers) {
  labels <- iconv(enc2utf8(labels), "UTF-8", "UTF-8", sub = "byte")
  if (any(grepl("[\\p{M}\u1100-\u11ff]", labels, perl = TRUE))) {
    check_installed("utf8", "to compare levels that have combining accents")
    labels <- utf8::utf8_normalize(labels)
  }
  short <- which(grepl("e+", labels, fixed = TRUE))
  powers <- gregexpr("[1-9](\\.[0-9]+)?e\\+[0-9]{2}", labels[short])
  regmatches(labels[short], powers) <- lapply(regmatches(labels[short], powers), function(power) {
    sprintf("%.0f", as.numeric(power))
  })
  if (numbers) sub("^ *0*([0-9]+)(?:(\\.[0-9]*[1-9])0*|\\.0*)? *$", "\\1\\2", labels) else labels
}

# As as_levels(), with other spellings of the known levels taken for those.
recognise_levels <- function(column, levels, label) {
  numbers <- is.numeric(column)
  if (inherits(column, "integer64")) {
    column <- as.character(column)
  }
  value <- as_levels(column, levels)
  if (nlevels(value) == length(levels)) {
    return(value)
  }
  if (is.numeric(column) && any(abs(column) >= 1e15, na.rm = TRUE)) {
    abort("`", label, "` must be text or `integer64`, as its identifiers have over 15 digits.")
  }
  plain <- plain_labels(levels(value), numbers)
  known <- plain[seq_along(levels)]
  same <- match(plain, replace(known, known %in% known[duplicated(known)], NA), incomparables = NA)
  levels(value)[!is.na(same)] <- levels[same[!is.na(same)]]
  value
}

# Labels with the same key may well be one level, but only the user can tell. Full-width
# letters count as plain ones.
look_alike_keys <- function(labels) {
  spaced <- trimws(gsub("[\\h\\v]+", " ", plain_labels(labels, TRUE), perl = TRUE))
  sub("[.]$", "", tolower(chartr("\uff01-\uff5e", "!-~", spaced)))
}

warn_of_look_alikes <- function(value, levels, label) {
  if (nlevels(value) == length(levels)) {
    return(invisible())
  }
  keys <- look_alike_keys(levels(value))
  alike <- match(keys[-seq_along(levels)], keys[seq_along(levels)])
  if (!all(is.na(alike))) {
    warn(
      "`",
      label,
      "` has ",
      quoted(unseen_levels(value, levels)[!is.na(alike)]),
      " where training had ",
      quoted(levels[alike[!is.na(alike)]]),
      ". They are taken for new groups; spell them as in training if they are not."
    )
  }
}

warn_of_twins <- function(levels, label) {
  # Plain whole numbers, as most identifiers are, have only one spelling.
  if (all(grepl("^[1-9][0-9]*$", levels, perl = TRUE, useBytes = TRUE))) {
    return(invisible())
  }
  keys <- look_alike_keys(levels)
  # Short codes often differ by case alone on purpose.
  twins <- levels[keys %in% keys[which(duplicated(keys) & nchar(keys) > 2)]]
  if (length(twins) > 0) {
    warn(
      "`",
      label,
      "` has levels that differ only in case or spacing, or in Unicode form: ",
      quoted(twins),
      ". They are fitted as different levels."
    )
  }
}

check_levels_seen <- function(value, variable, label) {
  unseen <- unseen_levels(value, variable$levels)
  if (length(unseen) > 0) {
    abort(
      "`",
      label,
      "` must have only the levels seen in training (",
      listing(variable$levels),
      "), not ",
      quoted(unseen),
      "."
    )
  }
}
