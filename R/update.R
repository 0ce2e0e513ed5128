# Refitting with changes.

#' @rdname woodbury-extractors
#' @export
update.woodbury_fit <- function(object, formula., ..., evaluate = TRUE) {
  object <- open_fit(object)
  call <- object$call
  changes <- match.call(expand.dots = FALSE)$...
  if (!all(nzchar(names(changes) %||% character(length(changes))))) {
    abort("Each change to the call must be named.")
  }
  caller <- parent.frame()
  if (!is.null(call$formula)) {
    # A new `kernel` replaces the old one, so it goes with the formula as it was typed.
    typed <- "kernel" %in% names(changes) && !is.null(object$typed) && !has_kernel(object$typed)
    formula <- if (typed) stats::as.formula(object$typed) else stats::formula(object)
    if (!is.null(call$offset)) {
      formula <- without_offset(formula, call$offset)
    }
    env <- caller
    if (!missing(formula.)) {
      env <- environment(formula.) %||% caller
      formula <- update_formula(formula, stats::as.formula(formula.))
    }
    environment(formula) <- list2env(
      as.list(environment(stats::formula(object)), all.names = TRUE),
      parent = env
    )
    if (gathered_label %in% all.names(formula)) {
      if (!missing(formula.)) {
        abort("A formula whose `.` stands for over 1000 columns must be written in full.")
      }
      formula <- call$formula
    }
    if (has_kernel(formula)) {
      call$kernel <- NULL
    }
    call$formula <- formula
  } else if (!missing(formula.)) {
    abort("This fit was made from a matrix, so it has no formula to change.")
  }
  call <- call[!names(call) %in% names(Filter(is.null, changes))]
  for (name in names(Filter(Negate(is.null), changes))) {
    call[[name]] <- changes[[name]]
  }
  if (!evaluate) {
    return(call)
  }
  call[[1]] <- call("::", quote(woodbury), call[[1]])
  eval(call, caller)
}

# As update.formula(), which would expand a product of kernels into an interaction. Kernel terms
# are hidden behind names while it works.
update_formula <- function(old, new) {
  hidden <- list()
  hide <- function(formula) {
    sum <- split_sum(right_side(formula))
    name_of <- function(term) {
      # update.formula() would put brackets around a name with a bar in it.
      name <- gsub("|", "given", format(term), fixed = TRUE)
      hidden[[name]] <<- kernel_call(term)
      as.name(name)
    }
    for (k in which(vapply(sum$parts, has_kernel, NA))) {
      kernel <- evaluate_kernel(sum$parts[[k]], environment(formula))
      # One group term may stand for several.
      sum$parts[[k]] <- join_sum(lapply(kernel_terms(kernel), name_of))
    }
    with_right_side(formula, join_sum(sum$parts, sum$signs))
  }
  if (any(vapply(removed_terms(new), is_smooth, NA, environment(new)))) {
    abort("A smooth to remove must be written as the kernel that `formula()` shows.")
  }
  old <- hide(old)
  new <- hide(new)
  removed <- removed_terms(new)
  absent <- setdiff(
    labels_of(Filter(is.name, removed)),
    c(all.vars(right_side(old)), ".")
  )
  if (length(absent) > 0) {
    abort(
      "A term to remove must be in the formula, but ",
      ticked(absent),
      " is not a term of its own. Write the new formula in full."
    )
  }
  updated <- stats::update.formula(old, new)
  with_right_side(updated, do.call(substitute, list(right_side(updated), hidden)))
}
