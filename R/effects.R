# The effects of groups, read from a process's posterior.

# For each product that is groups times at most one linear leaf: its `grouping`'s name, the
# effects' `means` with a row for each level and, if `with_covariances`, an array of their
# `covariances`. Those with most levels come first.
group_effects <- function(
  fit,
  with_covariances,
  products = seq_along(fit$model$covariance$products)
) {
  rows <- active_rows(training_rows(fit, "`ranef()`"))
  inputs <- kernel_inputs(fit$model$covariance, rows)
  layouts <- Filter(
    length,
    lapply(products, effects_layout, fit = fit, rows = rows, inputs = inputs)
  )
  if (length(layouts) == 0) {
    abort("`ranef()` needs a fit with a group term, such as `(1 | g)` or `k_group(g)`.")
  }
  lapply(
    layouts[order(-lengths(lapply(layouts, `[[`, "levels")))],
    read_effects,
    fit,
    with_covariances
  )
}

# A slope is a difference of predictions, which every solver can make. So each level has a matrix of
# `points`, and the effects are `to_effects` times the product's values there. NULL for other kinds.
effects_layout <- function(product, fit, rows, inputs) {
  covariance <- fit$model$covariance
  leaves <- covariance$leaves[covariance$products[[product]]]
  is_level <- vapply(leaves, `[[`, "", "profile") %in% c("same", "known")
  groups <- unique(unlist(lapply(leaves[is_level], `[[`, "columns")))
  leaf <- if (!all(is_level)) leaves[!is_level][[1]]
  if (length(groups) == 0 || sum(!is_level) > 1 || any(leaf$profile != "linear", leaf$is_level)) {
    return(NULL)
  }
  first <- which(!duplicated(scrambled(inputs[, groups, drop = FALSE])))
  first <- first[do.call(order, unname(asplit(inputs[first, groups, drop = FALSE], 2)))]
  base <- inputs[first, , drop = FALSE]
  base[, setdiff(leaf$columns, groups)] <- 0
  indicates <- leaf$indicates %||% integer(length(leaf$columns))
  slopes <- which(indicates >= 0)
  steps <- ifelse(indicates > 0 | !is.finite(leaf$divisor), 1, leaf$divisor)[slopes]
  moved <- function(k, step) `[<-`(base, , leaf$columns[k], max(indicates[k], 1) * step)
  to_effects <- rbind(c(1, 0 * steps), cbind(-1 / steps, diag(1 / steps, length(steps))))
  rownames(to_effects) <- c(
    "(Intercept)",
    (leaf$names %||% covariance$layout$name[leaf$columns])[slopes]
  )
  has_intercept <- is.null(leaf) || any(indicates < 0) || any(leaf$centre != 0)
  labels <- unique(covariance$layout$owner[groups])
  keys <- lapply(rows$values[labels], function(value) {
    if (is.factor(value)) {
      as.character(value[first])
    } else {
      format(value[first], trim = TRUE, justify = "none", digits = 15)
    }
  })
  list(
    product = product,
    grouping = paste(labels, collapse = ":"),
    levels = make.unique(do.call(paste, c(unname(keys), sep = ":"))),
    points = c(list(base), Map(moved, slopes, steps)),
    to_effects = to_effects[c(has_intercept, steps > 0), , drop = FALSE]
  )
}

read_effects <- function(layout, fit, with_covariances) {
  covariance <- fit$model$covariance
  size <- length(layout$points)
  all <- seq_along(layout$levels)
  # The values at a level's points are correlated, so those of a few levels are taken jointly.
  is_joint <- with_covariances && size > 1
  wanted <- c("mean", "variance", "covariance")[1 + with_covariances + is_joint]
  pairs <- expand.grid(seq_len(size), seq_len(size))
  read_some <- function(levels) {
    inputs <- do.call(rbind, lapply(layout$points, take_rows, levels))
    asked <- solver_request(fit, inputs, seq_along(covariance$products) == layout$product)
    target <- list(available = asked$fit$model$covariance$layout$labels)
    places <- matrix(seq_len(nrow(inputs)), ncol = size)
    cells <- cbind(c(places[, pairs[[1]]]), c(places[, pairs[[2]]]))
    at <- gather_components(map_components(asked$fit, function(part, k) {
      own <- predict_in_core(part, asked$request, wanted, target)
      list(mean = own$mean, products = own$variance %||% own$covariance[cells] %||% 0)
    }))
    means <- mixed_mean(asked$fit, at$mean)
    apart <- as.matrix(at$mean - means)
    products <- if (with_covariances) {
      mixed_mean(
        asked$fit,
        c(at$products) + apart[cells[, 1], , drop = FALSE] * apart[cells[, 2], ]
      )
    }
    matrix(c(means, products), length(levels))
  }
  found <- do.call(
    rbind,
    lapply(split(all, if (is_joint) all %/% (256 %/% size) else 1), read_some)
  )
  to_effects <- layout$to_effects
  names <- rownames(to_effects)
  list(
    grouping = layout$grouping,
    means = `rownames<-`(
      tcrossprod(found[, seq_len(size), drop = FALSE], to_effects),
      layout$levels
    ),
    covariances = if (with_covariances) {
      cells <- tcrossprod(kronecker(to_effects, to_effects), found[, -seq_len(size), drop = FALSE])
      array(cells, c(length(names), length(names), length(all)), list(names, names, NULL))
    }
  )
}

# A row for each of one grouping's levels and effects.
effects_table <- function(grouping, means, covariances) {
  table <- data.frame(
    grpvar = grouping,
    term = factor(colnames(means), unique(colnames(means)))[col(means)],
    grp = factor(rownames(means), rownames(means)[order(means[, 1])])[row(means)],
    condval = c(means)
  )
  if (!is.null(covariances)) {
    table$condsd <- sqrt(pmax(covariances[cbind(c(col(means)), c(col(means)), c(row(means)))], 0))
  }
  table
}

# That table for every grouping.
effects_with_limits <- function(fit, level) {
  table <- do.call(rbind, lapply(group_effects(fit, TRUE), do.call, what = effects_table))
  reach <- stats::qnorm((1 + level) / 2) * table$condsd
  table[c("lwr", "upr")] <- list(table$condval - reach, table$condval + reach)
  table
}

# For each kernel term that is one set of effects, the name of its `grouping`, its `rows` of
# hyperparameters(), and the effects' `names`.
variance_components <- function(fit) {
  kernel <- fit$model$settings$kernel
  terms <- if (!is.null(kernel)) kernel_terms(kernel)
  is_effects <- vapply(
    terms,
    function(term) term$type %in% c("effects", "group", "known", "graph") && !isTRUE(term$varies),
    NA
  )
  covariance <- fit$model$covariance
  components <- lapply(which(is_effects), function(term) {
    leaf <- term_leaves(covariance, term)[[1]]
    list(
      grouping = paste(labels_of(kernel_expressions(terms[[term]])$groups), collapse = ":"),
      rows = leaf$mixing %||% leaf$sd,
      names = leaf$names %||% "(Intercept)",
      leaf = leaf,
      term = term
    )
  })
  stats::setNames(components, make.unique(vapply(components, `[[`, "", "grouping")))
}

# The covariance of a component's effects, with the attributes that lme4 gives it.
component_covariance <- function(component, estimates) {
  count <- length(component$names)
  sds <- stats::setNames(estimates[component$rows[seq_len(count)]], component$names)
  correlation <- diag(count)
  pairs <- effect_pairs(count)
  correlation[rbind(pairs, pairs[, 2:1])] <- estimates[component$rows[-seq_len(count)]]
  dimnames(correlation) <- list(component$names, component$names)
  structure(correlation * tcrossprod(sds), stddev = sds, correlation = correlation)
}

# The `group` and `term` of each row of a hyperparameter `table`, in broom.mixed's words.
mixed_labels <- function(fit, table) {
  group <- table$term
  input <- replace(table$input, is.na(table$input), "")
  components <- if (is.null(form_of(fit)) || is_joint(fit)) variance_components(fit)
  for (name in names(components)) {
    rows <- components[[name]]$rows
    group[rows] <- name
    input[rows] <- c(
      components[[name]]$names,
      sub(", ", ".", input[rows][-seq_along(components[[name]]$names)], fixed = TRUE)
    )
  }
  parameter <- sub("^correlation$", "cor", table$parameter)
  is_noise <- table$parameter == "noise_sd" & table$term == "noise"
  list(
    group = replace(group, is_noise, "Residual"),
    term = replace(
      paste0(parameter, ifelse(nzchar(input), "__", ""), input),
      is_noise,
      "sd__Observation"
    )
  )
}
