# Group terms as lme4 writes them. Each becomes leaves of the type "effects": an intercept and
# slopes for each level of some `groups`, with a covariance that is learnt in full.

is_bar <- function(expression) call_name(expression) %in% c("|", "||")

# Whether `expression` has a bar among a formula's own operators, as opposed to inside I() or the
# like.
has_group_term <- function(expression) {
  if (!any(all.names(expression) %in% c("|", "||"))) {
    return(FALSE)
  }
  parts <- split_sum(expression)$parts
  holds_bar <- function(part) {
    is_bar(part) ||
      call_name(part) %in%
        c("~", "(", "*", ":", "/", "^", "%in%") &&
        any(vapply(as.list(part)[-1], has_group_term, NA))
  }
  any(vapply(parts, holds_bar, NA))
}

abort_group_term <- function(term, rule) {
  abort("The group term `", deparse1(term), "` must ", rule, ", as in `(1 + x | g)`.")
}

# The kernel that the term `(slopes | groups)` stands for.
group_term_kernel <- function(term) {
  if (call_name(term) != "(" || !is_bar(term[[2]])) {
    abort_group_term(term, "be in brackets, and be added to the other terms")
  }
  bar <- term[[2]]
  terms <- if (!has_kernel(bar[[2]])) quietly(stats::terms(stats::as.formula(call("~", bar[[2]]))))
  if (is.null(terms) || any(attr(terms, "order") > 1) || !is.null(attr(terms, "offset"))) {
    abort_group_term(term, "only add up slopes before its bar; make any product a column")
  }
  slopes <- unname(formula_inputs(terms))
  intercept <- attr(terms, "intercept") == 1
  if (length(slopes) == 0 && !intercept) {
    abort_group_term(term, "have an intercept or a slope")
  }
  blocks <- if (call_name(bar) == "|") {
    list(list(inputs = slopes, intercept = intercept))
  } else {
    c(
      if (intercept) list(list(inputs = list(), intercept = TRUE)),
      lapply(slopes, function(slope) list(inputs = list(slope), intercept = FALSE))
    )
  }
  leaves <- lapply(nested_groups(bar[[3]], term), function(groups) {
    lapply(blocks, function(block) {
      structure(c(list(type = "effects", groups = groups), block), class = "woodbury_kernel")
    })
  })
  Reduce(`+`, do.call(c, leaves))
}

# For each set of effects, the expressions whose combinations are its levels. `a/b` is `b:a` and
# `a`.
nested_groups <- function(expression, term) {
  operator <- call_name(expression)
  sides <- if (operator %in% c("(", ":", "/")) lapply(as.list(expression)[-1], nested_groups, term)
  if (operator == "(") {
    sides[[1]]
  } else if (operator == ":" && all(lengths(sides) == 1)) {
    list(c(sides[[1]][[1]], sides[[2]][[1]]))
  } else if (operator == "/") {
    c(lapply(sides[[2]], c, sides[[1]][[1]]), sides[[1]])
  } else if (
    !is.language(expression) ||
      has_kernel(expression) ||
      label_of(expression) == "." ||
      operator %in% c(":", "+", "-", "*", "^")
  ) {
    abort_group_term(term, "name its groups after the bar, joined only by `:` or `/`")
  } else {
    list(list(expression))
  }
}

effects_call <- function(leaf) {
  slopes <- join_sum(c(if (!leaf$intercept) 0, leaf$inputs))
  call("(", call("|", slopes, Reduce(function(left, right) call(":", left, right), leaf$groups)))
}

# The leaf's features: the `columns` that they read, the level that each `indicates` (0 for a number
# and -1 for the intercept), and their `names`.
effect_features <- function(leaf, layout) {
  features <- list()
  add <- function(columns, indicates, names) {
    features <<- c(features, list(data.frame(columns, indicates, names)))
  }
  if (leaf$intercept) {
    add(columns_of(layout, label_of(leaf$groups[[1]]))[1], -1L, "(Intercept)")
  }
  has_constant <- leaf$intercept
  for (label in labels_of(leaf$inputs)) {
    columns <- columns_of(layout, label)
    coded <- if (has_constant) columns_of(layout, label, "contrasts")
    levels <- layout$levels[[label]]
    if (is.null(levels)) {
      add(columns, 0L, layout$name[columns])
    } else if (length(coded) > 0) {
      add(coded, 0L, layout$name[coded])
    } else if (length(levels) > has_constant) {
      codes <- seq(1L + has_constant, length(levels))
      add(columns, codes, paste0(label, levels[codes]))
      has_constant <- TRUE
    }
  }
  do.call(rbind, features)
}

# Slopes are standardised, which leaves the model as it is and keeps the correlations away from 1.
# The parameters are their SDs, and exp(atanh()) of their partial correlations.
add_effects_leaf <- function(leaf, built, term) {
  features <- effect_features(leaf, built$layout)
  count <- nrow(features)
  if (count > 30) {
    abort_group_term(effects_call(leaf), paste("have at most 30 effects, not", count))
  }
  is_number <- features$indicates == 0
  means <- built$columns$means[features$columns]
  centre <- means * (is_number & leaf$intercept)
  sizes <- sqrt(built$columns$squares[features$columns] / built$columns$weight + (means - centre)^2)
  pairs <- effect_pairs(count)
  names <- paste(features$names[pairs[, 2]], features$names[pairs[, 1]], sep = ", ")
  built$leaves[[length(built$leaves) + 1]] <- list(
    profile = "linear",
    type = "effects",
    columns = features$columns,
    indicates = features$indicates,
    names = features$names,
    is_level = logical(count),
    centre = centre,
    divisor = ifelse(is_number, ifelse(sizes > 0, sizes, Inf), 1),
    mean_square = 1,
    sd = 0L,
    shape = 0L,
    lengthscale = integer(count),
    period = integer(count),
    mixing = c(
      add_parameters(built, NULL, "sd", term, features$names),
      add_parameters(built, NULL, "correlation", term, names)
    )
  )
  if (!is.null(leaf$held)) {
    built$parameters$held[built$leaves[[length(built$leaves)]]$mixing[seq_len(
      count
    )]] <- leaf$held * sizes
  }
  length(built$leaves)
}

# The rows and columns below the diagonal, a row after another.
effect_pairs <- function(count) which(upper.tri(diag(count)), arr.ind = TRUE)[, 2:1, drop = FALSE]

effects_leaves <- function(covariance) {
  Filter(function(leaf) leaf$type == "effects", covariance$leaves)
}

# A root of the covariance of the effects as typed, from their parameters' logs.
effects_root <- function(leaf, logs) {
  count <- length(leaf$names)
  partial <- replace(diag(count), effect_pairs(count), tanh(logs[-seq_len(count)]))
  left <- t(apply(cbind(1, sqrt(1 - partial^2)), 1, cumprod))[, seq_len(count), drop = FALSE]
  to_typed <- diag(1 / leaf$divisor, count)
  to_typed[1, ] <- to_typed[1, ] - leaf$centre / leaf$divisor
  to_typed %*% (exp(logs[seq_len(count)]) * partial * left)
}

# The log SDs, and then the correlations' atanh().
stretched_covariance <- function(covariance) {
  sds <- sqrt(diag(covariance))
  correlations <- (covariance / outer(sds, sds))[effect_pairs(length(sds))]
  c(log(sds), atanh(pmin(pmax(correlations, 1e-15 - 1), 1 - 1e-15)))
}

typed_effects <- function(leaf, logs) stretched_covariance(tcrossprod(effects_root(leaf, logs)))

# A hyperparameter table with the effects as typed, and errors by the delta method.
with_typed_effects <- function(table, model) {
  slots <- cumsum(model$covariance$free)
  for (leaf in effects_leaves(model$covariance)) {
    own <- leaf$mixing
    logs <- log(model$covariance$values[own])
    slope_by <- function(step) {
      (typed_effects(leaf, logs + step) - typed_effects(leaf, logs - step)) / 2e-5
    }
    slopes <- matrix(apply(diag(1e-5, length(own)), 2, slope_by), length(own))
    is_free <- model$covariance$free[own]
    slopes <- slopes[, is_free, drop = FALSE]
    covariance <- model$log_covariance[slots[own][is_free], slots[own][is_free], drop = FALSE]
    typed <- typed_effects(leaf, logs)
    table$estimate[own] <- ifelse(table$parameter[own] == "sd", exp(typed), tanh(typed))
    table$error[own] <- if (is.null(covariance)) {
      NA
    } else {
      sqrt(rowSums((slopes %*% covariance) * slopes))
    }
  }
  table
}

# The search is over logarithms, so a boundary shows as one that the data no longer pin down.
singular_note <- function(model) {
  own <- unlist(lapply(effects_leaves(model$covariance), `[[`, "mixing"))
  terms <- unique(model$covariance$parameters$term[own[which(model$errors[own] > 10)]])
  if (length(terms) > 0) {
    paste0(
      if (is.null(model$mixture)) "The fit" else "The evidence's maximum",
      " is on the boundary: in ",
      ticked(terms),
      " an SD is 0, or a correlation is 1 or -1. A simpler term may do as well."
    )
  }
}
