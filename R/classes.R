# A function for each class, which is fitted against the others. The form's `parts` have their
# models, and the rest of the fit's model is what those share.

has_classes <- function(fit) inherits(form_of(fit), "woodbury_classes")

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

#' @export
function_view.woodbury_classes <- function(form, fit, k, memo) {
  fit$model <- c(form$parts[[k]]$model, list(slot = k))
  fit$rows <- class_rows(fit$design, fit$rows, k)
  fit$design <- class_design(fit$design, k)
  seal_fit(fit)
}

model_of_classes <- function(models) {
  models <- lapply(models, function(model) model[names(model) != "slot"])
  model <- models[[1]][!names(models[[1]]) %in% c("posterior", "mixture", "sites")]
  model$family <- "categorical"
  model$log_evidence <- sum(vapply(models, `[[`, 0, "log_evidence"))
  model$trouble <- unique(unlist(lapply(models, `[[`, "trouble")))
  parts <- lapply(models, function(own) list(model = own))
  model$form <- structure(list(parts = parts), class = "woodbury_classes")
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

classes_predictive <- function(parts) list(family = "categorical", classes = parts)
