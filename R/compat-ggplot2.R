# autoplot(), from the same data as plot().

# A mapping from column names, which needs no non-standard evaluation here.
mapping <- function(...) do.call(ggplot2::aes, lapply(Filter(Negate(is.null), list(...)), as.name))

#' @rdname woodbury-ecosystem
#' @exportS3Method ggplot2::autoplot
autoplot.woodbury_fit <- function(object, colour = NULL, ...) {
  object <- open_fit(object)
  if (!is_regression(object)) {
    map <- latent_map(object, colour, NULL, NULL)
    points <- mapping(x = names(map)[1], y = names(map)[2], colour = if (!is.null(colour)) "colour")
    return(ggplot2::ggplot(map, points) + ggplot2::geom_point() + ggplot2::labs(colour = NULL))
  }
  space <- if (length(object$design$linear$names) <= 200) plot_inputs(object)
  if (length(space$numeric) == 0 || default_view(object, space) == "coefficients") {
    intervals <- mapping(x = "estimate", y = "term", xmin = "lwr", xmax = "upr")
    return(
      ggplot2::ggplot(coefficients_to_show(object, 0.95), intervals) +
        ggplot2::geom_vline(xintercept = 0, linetype = 2, colour = ink$frame) +
        ggplot2::geom_pointrange(colour = ink$line) +
        ggplot2::labs(x = "Coefficient, with its 95% interval", y = NULL)
    )
  }
  (if (gives_chances(object$model$family)) autoplot_chances else autoplot_curves)(object, space)
}

autoplot_chances <- function(fit, space) {
  curves <- lapply(space$numeric, function(name) {
    bands <- chance_curves(fit, space, name, 0.95)
    cbind(x = as_numbers(bands[[1]]), bands[-1], input = factor(name, space$numeric))
  })
  ggplot2::ggplot(do.call(rbind, curves), mapping(x = "x", fill = "class")) +
    ggplot2::geom_ribbon(mapping(ymin = "lwr", ymax = "upr"), alpha = 0.2) +
    ggplot2::geom_line(mapping(y = "mean", colour = "class")) +
    ggplot2::labs(x = NULL, y = "Probability") +
    ggplot2::facet_wrap("input", scales = "free_x", strip.position = "bottom")
}

autoplot_curves <- function(fit, space) {
  several <- length(space$numeric) > 1
  panels <- lapply(
    space$numeric,
    input_panel,
    fit = fit,
    space = space,
    level = 0.95,
    sample = partial_sample(fit, space)
  )
  stack <- function(part) {
    do.call(
      rbind,
      Map(
        function(panel, name) {
          frame <- as.data.frame(panel[[part]])
          cbind(
            x = if (several) as_numbers(frame[[1]]) else frame[[1]],
            frame[-1],
            input = factor(name, space$numeric)
          )
        },
        panels,
        space$numeric
      )
    )
  }
  bands <- stack("bands")
  ggplot2::ggplot(bands, mapping(x = "x")) +
    list(
      if (!is.null(bands$prediction_lwr)) {
        outer <- mapping(ymin = "prediction_lwr", ymax = "prediction_upr")
        ggplot2::geom_ribbon(outer, fill = ink$inner, alpha = 0.35)
      },
      ggplot2::geom_ribbon(mapping(ymin = "lwr", ymax = "upr"), fill = ink$inner),
      if (!is_binary(fit)) {
        ggplot2::geom_point(
          mapping(y = "y"),
          stack("points"),
          colour = ink$point,
          alpha = 0.6,
          size = 1
        )
      }
    ) +
    ggplot2::geom_line(mapping(y = "mean"), colour = ink$line) +
    ggplot2::labs(x = if (!several) space$numeric, y = response_label(fit)) +
    if (several) ggplot2::facet_wrap("input", scales = "free_x", strip.position = "bottom")
}
