# A function for each of several unordered classes. Where they are too many to fit together, each is
# fitted against all the others: the form's `parts` have their models, and the rest of the fit's
# model is what those share.

has_classes <- function(fit) identical(family_of(fit)$takes, "levels")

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

#' @export
leave_one_out.woodbury_classes <- function(fit, rows) {
  classes_predictive(map_functions(fit, function(own, k) {
    leave_one_out(own, class_rows(fit$design, rows, k))
  }))
}

# Nothing is known of how their errors go together.
#' @export
coefficient_covariance.woodbury_classes <- function(fit) {
  parts <- map_functions(fit, function(own, k) coefficient_covariance(own))
  class <- rep(seq_along(parts), each = nrow(parts[[1]]))
  replace(matrix(NA_real_, length(class), length(class)), outer(class, class, `==`), unlist(parts))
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

# Together, a sweep's operations grow as the fourth power of the classes. Maximum likelihood has no
# stand-in.
are_fitted_apart <- function(design, rows, settings) {
  # A kernel's usual weights; the classes up to which that power costs what a search does anyway;
  # and the operations of a small fit.
  nodes <- 100
  few <- 10
  most_operations <- 3e10
  count <- length(design$classes)
  width <- 1 + length(design$linear$names) + nodes * !is.null(settings$kernel)
  is_mode <- is.null(settings$kernel) && identical(settings$prior$type, "flat")
  takes(design, "levels") &&
    !is_mode &&
    count > few &&
    rows$count * count^4 * width^2 / 2 > most_operations
}

# The `design`, `model` and `noise`, from `learn(design, rows)` for one class.
learn_classes_apart <- function(design, rows, learn) {
  fits <- lapply(seq_along(design$classes), function(k) {
    learn(class_design(design, k), class_rows(design, rows, k))
  })
  list(
    design = design,
    model = model_of_classes(lapply(fits, `[[`, "model")),
    noise = fits[[1]]$noise
  )
}

# Their evidences count each row once for every class. This puts the rows' likelihood as classes in
# the place of that.
recounted_classes <- function(fit) {
  is_apart <- inherits(form_of(fit), "woodbury_classes")
  if (!is_apart || !is.null(fit$model$settings$keeps_evidence)) {
    return(0)
  }
  rows <- active_rows(fit$rows %||% fit$design$sample)
  own <- answer_query(
    fit,
    list(rows = rows, link = FALSE, noise = 1),
    "variance",
    whole_target(fit)
  )
  probabilities <- do.call(cbind, lapply(own$classes, predictive_mean))
  is_seen <- col(probabilities) == rows$values[[fit$design$response]]
  gains <- -log(rowSums(probabilities)) -
    rowSums(ifelse(is_seen, 0, log1p(-pmin(probabilities, 1 - 1e-12))))
  sum(row_weights(rows) * gains) * if (is.null(fit$rows)) fit$model$count / rows$count else 1
}

classes_predictive <- function(parts) list(family = "against_rest", classes = parts)
