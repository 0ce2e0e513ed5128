# The formulas of a family's parameters, in a design. Its `functions` have the `terms`, `linear`
# columns, `offsets` and `kernel` of each, which read the design's own variables.

# A request for a design, with the variables of those `formulas` too. They are read as gpr()'s own
# formula is if `has_kernels`, as the noise's always is, and otherwise as blr()'s.
with_parameter_formulas <- function(request, formulas, data, has_kernels) {
  for (name in names(formulas)) {
    formula <- stats::as.formula(call("~", request$terms[[2]], formulas[[name]]), request$env)
    own <- withCallingHandlers(
      parameter_request(formula, data, has_kernels || name == "noise_sd"),
      woodbury_error = function(error) {
        abort("The formula for `", name, "` could not be used: ", conditionMessage(error))
      }
    )
    calls <- term_calls(own$terms)
    offsets <- calls[attr(own$terms, "offset")]
    inputs <- c(request$inputs, formula_inputs(own$terms, calls), offsets, own$inputs)
    request$inputs <- distinct_expressions(unname(inputs))
    request$groups <- distinct_expressions(c(request$groups, own$groups))
    request$functions[[name]] <- list(
      terms = own$terms,
      offsets = names(offsets),
      kernel = own$kernel
    )
  }
  request
}

parameter_request <- function(formula, data, has_kernels) {
  if (!has_kernels) {
    check_only_groups(formula)
  }
  right <- right_side(formula)
  has_inputs <- any(!labels_of(split_sum(right)$parts) %in% c("0", "1")) &&
    !all(vapply(split_sum(right)$parts, call_name, "") %in% "offset")
  own <- if (has_kernel(right) || has_kernels && has_inputs) {
    gpr_request(formula, data, k_matern(), FALSE, NULL)
  } else {
    list(terms = expand_terms(formula, data))
  }
  if (!is.null(own$kernel) && has_auto(own$kernel)) {
    abort("`k_auto()` is chosen only for the main formula.")
  }
  own
}

describe_functions <- function(design, rows) {
  lapply(design$functions, function(own) {
    environment(own$terms) <- design$env
    own$linear <- describe_linear(own$terms, design$variables, rows)
    own
  })
}

# The design of the function that is a parameter's logarithm. Without a formula, that is a constant.
function_design <- function(design, name) {
  own <- design$functions[[name]]
  if (is.null(own)) {
    terms <- stats::terms(stats::as.formula(call("~", design$terms[[2]], 1), design$env))
    own <- list(terms = terms, linear = describe_linear(terms, design$variables, NULL))
  }
  design[c("terms", "linear", "offsets")] <- list(own$terms, own$linear, own$offsets)
  design$functions <- design$means <- design$largest <- NULL
  design
}

# Whether a design's functions are fitted by the sites of whole rows.
is_joint_design <- function(design) {
  length(design$functions) > 0 || takes(design, c("levels", "entry"))
}
