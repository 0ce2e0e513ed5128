# A prior that treats a factor's levels alike.
#
# Independent coefficients for treatment contrasts tie the first level closer to the others than
# they are to each other. So the standardised prior is put on orthonormal contrasts that sum to
# zero, under which no order of the levels is special (Rouder, Morey, Speckman and Province 2012).
# The coefficients stay those of the columns as typed.

# The `matrix` that takes the typed `columns` to those in that coding, and the `blocks` that share a
# scale: one for each term and numeric column. NULL if the typed columns will do.
level_coding <- function(design) {
  linear <- design$linear
  if (all(linear$plain)) {
    return(NULL)
  }
  codings <- term_codings(design)
  # Standardising one column for two levels already treats them alike.
  is_uneven <- function(coding) {
    sizes <- vapply(coding, function(part) if (part$is_factor) nrow(part$typed) else 0L, 0L)
    any(sizes > if (length(coding) > 1) 1 else 2)
  }
  uneven <- which(vapply(codings, is_uneven, NA))
  if (length(uneven) == 0) {
    return(NULL)
  }
  parts <- lapply(codings[uneven], function(coding) {
    in_typed_columns(lapply(coding, even_contrasts), codings, linear$intercept)
  })
  terms <- sort(unique(c(uneven, unlist(lapply(parts, lapply, `[[`, "term")))))
  columns <- which(linear$assign %in% terms)
  owner <- linear$assign[columns]
  coding <- diag(1, length(columns))
  blocks <- seq_along(columns)
  for (k in seq_along(uneven)) {
    own <- which(owner == uneven[k])
    coding[, own] <- 0
    for (part in parts[[k]]) {
      coding[owner == part$term, own] <- coding[owner == part$term, own] + part$weights
    }
    # Of the numeric columns that each of the term's columns is a multiple of.
    places <- lapply(codings[[uneven[k]]], function(part) {
      seq_len(ncol(part$typed)) * !part$is_factor
    })
    keys <- do.call(paste, expand.grid(unname(places)))
    blocks[own] <- own[match(keys, keys)]
  }
  list(columns = columns, matrix = coding, blocks = blocks)
}

# For each term and variable, the `typed` columns as a matrix on its indicators or numeric columns.
term_codings <- function(design) {
  linear <- design$linear
  codes <- attr(design$terms, "factors")
  rownames(codes) <- names(term_calls(design$terms))
  is_factor <- vapply(design$variables, function(variable) length(variable$levels) > 1, NA)
  if (!linear$intercept) {
    # model.matrix() lets the first factor stand in for the intercept.
    first <- which(codes > 0 & rownames(codes) %in% names(which(is_factor)))
    codes[utils::head(first, 1)] <- 2
  }
  lapply(seq_along(linear$labels), function(term) {
    lapply(stats::setNames(nm = linear$variables[[term]]), function(label) {
      variable <- design$variables[[label]]
      if (!is_factor[[label]]) {
        # Only a term's own name is needed of a plain matrix, which may be very wide.
        alone <- linear$plain[term]
        return(list(is_factor = FALSE, typed = diag(1, if (alone) 1 else variable$width)))
      }
      typed <- if (codes[label, term] == 2) {
        diag(1, length(variable$levels))
      } else {
        contrast_matrix(linear$contrasts[[label]], variable$levels)
      }
      list(is_factor = TRUE, typed = typed)
    })
  })
}

contrast_matrix <- function(contrasts, levels) {
  column <- structure(seq_along(levels), levels = levels, class = "factor", contrasts = contrasts)
  unname(as.matrix(stats::contrasts(column)))
}

# Helmert's contrasts, of length 1. Fewer contrasts than usual are the user's own choice, and stay.
even_contrasts <- function(part) {
  if (!part$is_factor || ncol(part$typed) != nrow(part$typed) - 1) {
    return(part$typed)
  }
  steps <- seq_len(ncol(part$typed))
  scale_columns(unname(stats::contr.helmert(nrow(part$typed))), 1 / sqrt(steps * (steps + 1)))
}

# The products of the columns in `wanted`, which has a matrix for each variable, as a list of `term`
# and the `weights` of its typed columns. A matrix of one row for a factor stands for constants.
in_typed_columns <- function(wanted, codings, intercept) {
  is_absent <- vapply(wanted, function(own) isTRUE(attr(own, "constant")), NA)
  present <- names(wanted)[!is_absent]
  term <- Position(function(coding) setequal(names(coding), present), codings)
  if (is.na(term)) {
    if (intercept && length(present) == 0) {
      return(list())
    }
    # The indicators of a larger term's other factors add up to the missing one.
    holds <- function(coding) {
      others <- coding[!names(coding) %in% present]
      all(present %in% names(coding)) && all(vapply(others, is_indicators, NA))
    }
    term <- Position(holds, codings)
    if (is.na(term)) {
      return(list())
    }
    for (label in setdiff(names(codings[[term]]), present)) {
      wanted <- with_every_level(wanted, label, nrow(codings[[term]][[label]]$typed))
    }
    return(in_typed_columns(wanted, codings, intercept))
  }
  parts <- list()
  weights <- wanted
  for (label in present) {
    typed <- codings[[term]][[label]]$typed
    if (ncol(typed) == nrow(typed)) {
      next
    }
    solved <- split_constant(typed, wanted[[label]])
    if (any(solved$constant != 0)) {
      lower <- replace(wanted, label, list(structure(solved$constant, constant = TRUE)))
      parts <- c(parts, in_typed_columns(lower, codings, intercept))
    }
    weights[[label]] <- solved$weights
    wanted[[label]] <- wanted[[label]] - rep(solved$constant, each = nrow(typed))
  }
  product <- Reduce(function(earlier, later) kronecker(later, earlier), weights)
  # The term's columns follow its own order of the variables.
  rows <- array(seq_len(nrow(product)), vapply(weights[present], nrow, 0L))
  rows <- aperm(rows, match(names(codings[[term]]), present))
  c(parts, list(list(term = term, weights = product[c(rows), , drop = FALSE])))
}

is_indicators <- function(part) part$is_factor && ncol(part$typed) == nrow(part$typed)

with_every_level <- function(wanted, label, count) {
  constants <- wanted[[label]] %||% 1
  wanted[[label]] <- matrix(constants, count, length(constants), byrow = TRUE)
  wanted
}

# `wanted` as a `constant` row plus the `weights` of the `typed` contrasts.
split_constant <- function(typed, wanted) {
  # Treatment contrasts need no algebra, which matters with thousands of levels.
  solved <- if (identical(typed, diag(1, nrow(typed))[, -1, drop = FALSE])) {
    rbind(wanted[1, ], wanted[-1, , drop = FALSE] - rep(wanted[1, ], each = ncol(typed)))
  } else {
    span_coefficients(span_of(cbind(1, typed)), wanted)
  }
  list(constant = solved[1, , drop = FALSE], weights = solved[-1, , drop = FALSE])
}
