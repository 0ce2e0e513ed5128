# A fit with a function for each class. Its `model$classes` are the models of each class against the
# others, and the rest of its model is what those share.

has_classes <- function(fit) !is.null(.subset2(fit, "model")$classes)

class_design <- function(design, k) {
  design[c("family", "classes")] <- list("binomial", c("another class", design$classes[k]))
  design
}

class_rows <- function(design, rows, k) {
  if (!is.null(rows)) {
    rows$values[[design$response]] <- as.double(rows$values[[design$response]] %in% k)
  }
  rows
}

# Calls `visit(fit, recode)` for each class's own fit. `recode(rows)` gives rows its response.
map_classes <- function(fit, visit) {
  design <- fit$design
  lapply(stats::setNames(seq_along(design$classes), design$classes), function(k) {
    recode <- function(rows) class_rows(design, rows, k)
    fit$model <- c(fit$model$classes[[k]], list(slot = k))
    fit$design <- class_design(design, k)
    fit$rows <- recode(fit$rows)
    visit(seal_fit(fit), recode)
  })
}

# `read(fit)`, or else that of each class, put together by `combine`.
by_class <- function(fit, read, combine) {
  if (has_classes(fit)) combine(map_classes(fit, function(own, recode) read(own))) else read(fit)
}

# `change(fit, recode)`, applied to the fit or else to each of its classes.
change_by_class <- function(fit, change) {
  if (!has_classes(fit)) {
    return(change(fit, identity))
  }
  fit$model <- model_of_classes(lapply(map_classes(fit, change), `[[`, "model"))
  fit
}

model_of_classes <- function(models) {
  models <- lapply(unname(models), function(model) model[names(model) != "slot"])
  model <- models[[1]][!names(models[[1]]) %in% c("posterior", "mixture", "sites")]
  model$family <- "categorical"
  model$log_evidence <- sum(vapply(models, `[[`, 0, "log_evidence"))
  model$trouble <- unique(unlist(lapply(models, `[[`, "trouble")))
  model$classes <- models
  model
}

# The `design`, `model` and `noise`, from `learn(design, rows)` for one function.
learn_by_class <- function(design, rows, learn) {
  if (!is.null(rows)) {
    check_not_degenerate(design, rows)
  }
  if (!takes(design, "levels")) {
    return(learn(design, rows))
  }
  fits <- lapply(seq_along(design$classes), function(k) {
    learn(class_design(design, k), class_rows(design, rows, k))
  })
  list(
    design = design,
    model = model_of_classes(lapply(fits, `[[`, "model")),
    noise = fits[[1]]$noise
  )
}

check_one_function <- function(fit) {
  check_one_response(fit)
  if (has_classes(fit)) {
    abort(
      "This needs one function, but `family_categorical()` has one for each class. Fit a class ",
      "against the others with `binomial()`."
    )
  }
}

# Rows, or entries, for each class in turn, named "class:name".
stack_classes <- function(parts) {
  is_table <- is.matrix(parts[[1]])
  own <- if (is_table) rownames(parts[[1]]) else names(parts[[1]])
  labels <- paste0(rep(names(parts), each = length(own)), ":", own, recycle0 = TRUE)
  if (is_table) {
    `rownames<-`(do.call(rbind, parts), labels)
  } else {
    stats::setNames(unlist(parts), labels)
  }
}

classes_predictive <- function(parts) list(family = "categorical", classes = parts)
