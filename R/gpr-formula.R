# Reading a gpr() formula. terms() would expand `a * b`, so kernel terms are split off first.

kernel_names <- function() names(kernel_arguments)

# Group terms count as kernel terms.
has_kernel <- function(expression) {
  names <- all.names(expression)
  names <- names[match(names, c(names(kernel_arguments), "|", "||"), 0L) > 0L]
  length(names) > 0 &&
    (!all(names %in% c(all.vars(expression), "|", "||")) || has_group_term(expression))
}

# Evaluates kernel terms, whether or not the package is attached.
evaluate_kernel <- function(expression, env) {
  check_kernel_size(sum(all.names(expression) %in% kernel_names()))
  own <- list2env(mget(c(kernel_names(), "estimated"), topenv()), parent = env)
  walk <- function(node) {
    name <- call_name(node)
    if (name %in% kernel_names()) {
      return(evaluate_call(node, NULL, own))
    }
    if (!name %in% c("+", "*", "(") || !all(vapply(as.list(node)[-1], has_kernel, NA))) {
      abort(
        "A kernel term may only add and multiply kernels, not `",
        deparse1(node),
        "`. Use `by =` for a curve in each group, or for a slope that varies."
      )
    }
    do.call(name, lapply(as.list(node)[-1], walk))
  }
  parts <- split_sum(expression)$parts
  Reduce(
    `+`,
    lapply(parts, function(part) if (has_group_term(part)) group_term_kernel(part) else walk(part))
  )
}

# A name that stands for a kernel, and not for a column, becomes that kernel's call.
with_kernels_written_out <- function(formula, columns, env) {
  names <- all.vars(right_side(formula))
  names <- names[is.na(match(names, c(columns, ".")))]
  if (length(names) == 0) {
    return(formula)
  }
  kernels <- Filter(is_kernel, lapply(stats::setNames(nm = names), get0, envir = env))
  with_right_side(
    formula,
    do.call(substitute, list(right_side(formula), lapply(kernels, kernel_call)))
  )
}

# The request for a design, with the `kernel` whose columns are all named.
gpr_request <- function(formula, data, kernel, kernel_given, noise_sd) {
  env <- environment(formula) %||% globalenv()
  formula <- with_kernels_written_out(formula, names(data), env)
  formula <- with_smooths_as_kernels(formula, data, env)
  offered <- NULL
  if (has_kernel(right_side(formula))) {
    sum <- split_sum(right_side(formula))
    is_kernel_term <- vapply(sum$parts, has_kernel, NA)
    if (kernel_given) {
      abort("`kernel` must not be given when the formula has kernel terms.")
    }
    if (any(sum$signs[is_kernel_term] == "-")) {
      abort("A kernel term must be added, not subtracted.")
    }
    kernel <- evaluate_kernel(join_sum(sum$parts[is_kernel_term]), env)
    terms <- expand_terms(
      with_right_side(formula, join_sum(sum$parts[!is_kernel_term], sum$signs[!is_kernel_term])),
      data
    )
    removed <- removed_terms(formula)
    everything <- with_right_side(
      formula,
      join_sum(c(quote(.), removed), c("+", rep("-", length(removed))))
    )
    is_open <- function(leaf) {
      !leaf$type %in% c("constant", "effects") &&
        "." %in% c(labels_of(leaf$inputs), if (length(leaf$inputs) == 0) ".")
    }
    if (any(vapply(kernel_leaves(kernel), is_open, NA))) {
      kernel <- fill_inputs(kernel, formula_inputs(expand_terms(everything, data)))
    }
  } else {
    check_kernel(kernel)
    if (length(data) > 2000 && "." %in% all.names(formula)) {
      check_input_count(length(data))
    }
    whole <- expand_terms(formula, data)
    calls <- term_calls(whole)
    offered <- formula_inputs(whole, calls)
    kernel <- fill_inputs(kernel, offered)
    mean_parts <- c(attr(whole, "intercept"), calls[attr(whole, "offset")])
    terms <- stats::terms.formula(with_right_side(formula, join_sum(mean_parts)))
  }
  kernel <- with_graph_levels(with_distinct_matrix_names(kernel), data, env)
  kernel <- with_varying_coefficients(kernel, data, env)
  warped <- NULL
  if (has_auto(kernel)) {
    kernel <- with_warped_inputs(kernel, data, env)
    warped <- do.call(c, lapply(kernel_leaves(kernel), `[[`, "warped"))
  }
  used <- kernel_expressions(kernel)
  labels <- labels_of(c(used$inputs, used$groups))
  unused <- setdiff(names(offered), labels)
  if (length(unused) > 0) {
    warn_of_unused(setdiff(unused, symbols_of(c(used$inputs, used$groups))))
  }
  if (any(labels == label_of(.subset2(formula, 2)))) {
    abort("The response `", label_of(formula[[2]]), "` must not be an input of the kernel.")
  }
  noise <- noise_expressions(noise_sd, unique(c(formula_inputs(terms), used$inputs)))
  list(
    terms = terms,
    env = env,
    inputs = c(used$inputs, noise, warped),
    groups = used$groups,
    kernel = kernel,
    noise = noise
  )
}

warn_of_unused <- function(unused) {
  if (length(unused) > 0) {
    warn("The kernel does not use the input ", ticked(unused), ", so the model ignores it.")
  }
}

check_input_count <- function(count) {
  if (count > 2000) {
    abort(
      "`gpr()` takes at most 2,000 columns, not ",
      counted(count, "column"),
      ". Use `blr()`, or reduce them with `ppca()`."
    )
  }
}

# The formula with `.` expanded and the kernel written out.
full_formula <- function(design, kernel = NULL) {
  terms <- design$terms
  parts <- c(
    if (attr(terms, "intercept") == 0) 0,
    lapply(attr(terms, "term.labels"), str2lang),
    if (!is.null(kernel)) lapply(kernel_terms(kernel), kernel_call, named = TRUE),
    term_calls(terms)[attr(terms, "offset")],
    lapply(unname(design$variables[design$strata]), function(own) call("strata", own$call))
  )
  formula <- as.call(c(quote(`~`), if (!is.null(design$response)) terms[[2]], join_sum(parts)))
  matrices <- list()
  for (leaf in if (!is.null(kernel)) kernel_leaves(kernel)) {
    if (!is.null(given_argument(leaf))) matrices[[leaf$cov_name]] <- leaf[[given_argument(leaf)]]
  }
  if (length(matrices) == 0) {
    return(stats::as.formula(formula, design$env))
  }
  stats::as.formula(
    formula,
    list2env(c(as.list(design$env, all.names = TRUE), matrices), parent = parent.env(design$env))
  )
}
