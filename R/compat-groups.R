# Leaving out the groups' effects, as other packages ask for it.

# The names of the terms that are groups' own effects.
group_terms <- function(fit) {
  is_effect <- function(term) {
    any(vapply(kernel_leaves(term), `[[`, "", "type") %in% c("effects", "group"))
  }
  kernel <- fit$model$settings$kernel
  own <- if (!is.null(kernel)) term_names(kernel)[vapply(kernel_terms(kernel), is_effect, NA)]
  unique(c(own, parameter_terms(fit, TRUE)))
}

# The terms to `exclude`, for mgcv's argument of that name, lme4's `re.form` and insight's
# `include_random`, which are among those `given`.
excluded_terms <- function(fit, given) {
  groups <- group_terms(fit)
  left_out <- function(name) {
    value <- given[[name]]
    if (is.null(value) || isTRUE(value) || identical(value, "default")) {
      return(NULL)
    }
    holds <- is_formula(value) || is.logical(value) && length(value) == 1
    check_rule(holds, value, name, "NULL, NA or a formula of group terms")
    parts <- if (is_formula(value)) Filter(has_kernel, split_sum(right_side(value))$parts)
    kept <- if (length(parts) > 0) term_names(evaluate_kernel(join_sum(parts), environment(value)))
    match_terms(fit, kept, name, groups)
    setdiff(groups, kept)
  }
  c(given[["exclude"]], left_out("re.form"), left_out("include_random"))
}
