# The cut points of ordered classes, as polr() has them: less the function's level.

# A table like that of the coefficients, or NULL for other families. The level is the intercept and
# the average of any smooth terms, which the intercept alone could not be told from.
cut_points <- function(fit) {
  if (!takes(fit$design, "ordered_levels")) {
    return(NULL)
  }
  classes <- fit$design$classes
  target <- average_target(length(term_labels(fit)))
  target$averaged <- c(
    numeric(length(fit$design$linear$labels)),
    !as.logical(fit$model$term_is_grouped)
  )
  rows <- list(count = 1L, values = lapply(fit$design$variables, placeholder, 1))
  at <- gather_components(map_components(fit, function(part, k) {
    level <- posterior_of(part, rows, target, "variance")
    gaps <- part$noise$parameters %||% numeric()
    own <- list(mean = c(centred_cuts(as.matrix(gaps))) - level$mean, variance = level$variance)
    root <- part$model$parameter_root
    if (!is.null(root)) {
      moves <- centred_cuts(gaps * root)
      own$variance <- own$variance +
        rowSums(moves^2) -
        2 * c(moves %*% rep_len(level$shifts %||% 0, ncol(root)))
    }
    replace(own, "variance", list(rep_len(own$variance, length(own$mean))))
  }))
  `rownames<-`(posterior_table(fit, at, 0.95), paste0(utils::head(classes, -1), "|", classes[-1]))
}
