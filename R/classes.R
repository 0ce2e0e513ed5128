# A function for each of several unordered classes. Fits from before format 5 have each class
# against all the others: the form's `parts` have their models, and the rest of the fit's model is
# what those share.

has_classes <- function(fit) identical(family_of(unclass(fit))$takes, "levels")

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
  model$family <- "against_rest"
  model$log_evidence <- sum(vapply(models, `[[`, 0, "log_evidence"))
  model$trouble <- unique(unlist(lapply(models, `[[`, "trouble")))
  parts <- lapply(models, function(own) list(model = own))
  model$form <- structure(list(parts = parts), class = "woodbury_classes")
  model
}

classes_predictive <- function(parts) list(family = "against_rest", classes = parts)
