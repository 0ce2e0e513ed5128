# autoplot(), from the same data as plot().

# A mapping from column names, which needs no non-standard evaluation here.
mapping <- function(...) do.call(ggplot2::aes, lapply(Filter(Negate(is.null), list(...)), as.name))

#' @rdname woodbury-ecosystem
#' @exportS3Method ggplot2::autoplot
autoplot.woodbury_fit <- function(object, colour = NULL, ...) {
  check_dots_empty("autoplot", ...)
  object <- open_fit(object)
  if (!is_regression(object)) {
    map <- latent_map(object, colour, NULL, NULL)
    points <- mapping(x = names(map)[1], y = names(map)[2], colour = if (!is.null(colour)) "colour")
    return(ggplot2::ggplot(map, points) + ggplot2::geom_point() + ggplot2::labs(colour = NULL))
  }
  check_rule(is.null(colour), colour, "colour", "NULL for a regression")
  space <- if (length(object$design$linear$names) <= 200) plot_inputs(object)
  has_inputs <- length(c(space$numeric, space$discrete)) > 0
  if (
    !has_inputs ||
      default_view(object, space) == "coefficients" ||
      gives_probabilities(object$model$family) && length(space$numeric) == 0
  ) {
    intervals <- mapping(x = "estimate", y = "term", xmin = "lwr", xmax = "upr")
    return(
      ggplot2::ggplot(coefficients_to_show(object, 0.95), intervals) +
        ggplot2::geom_vline(xintercept = 0, linetype = 2, colour = ink$frame) +
        ggplot2::geom_pointrange(colour = ink$line) +
        ggplot2::labs(x = "Coefficient, with its 95% interval", y = NULL)
    )
  }
  (if (gives_probabilities(object$model$family)) autoplot_probabilities else autoplot_curves)(
    object,
    space
  )
}

autoplot_probabilities <- function(fit, space) {
  curves <- lapply(space$numeric, function(name) {
    bands <- probability_curves(fit, space, name, 0.95)
    cbind(x = as_numbers(bands[[1]]), bands[-1], input = factor(name, space$numeric))
  })
  ggplot2::ggplot(do.call(rbind, curves), mapping(x = "x", fill = "class")) +
    ggplot2::geom_ribbon(mapping(ymin = "lwr", ymax = "upr"), alpha = 0.2) +
    ggplot2::geom_line(mapping(y = "mean", colour = "class")) +
    ggplot2::labs(x = NULL, y = "Probability") +
    ggplot2::facet_wrap("input", scales = "free_x", strip.position = "bottom")
}

# Facets share one kind of scale, so each factor's levels are numbers in a range of their own, far
# from any data's.
level_place <- function(factor, level) -1e11 * factor + level

level_scale <- function(levels) {
  factor_of <- function(places) round(mean(places, na.rm = TRUE) / -1e11)
  is_levels <- function(places) {
    factor_of(places) %in%
      seq_along(levels) &&
      all(abs(places + 1e11 * factor_of(places)) < 1e4, na.rm = TRUE)
  }
  ggplot2::scale_x_continuous(
    breaks = function(limits) {
      if (is_levels(limits)) {
        level_place(factor_of(limits), seq_along(levels[[factor_of(limits)]]))
      } else {
        pretty(limits)
      }
    },
    minor_breaks = NULL,
    labels = function(breaks) {
      if (is_levels(breaks)) {
        as.character(levels[[factor_of(breaks)]])[breaks + 1e11 * factor_of(breaks)]
      } else {
        format(breaks, trim = TRUE)
      }
    }
  )
}

# The `bands` and `points` of all the panels, with each one's `input` and place `x`.
stacked_panels <- function(fit, space, levels) {
  is_curve <- default_view(fit, space) == "fit"
  panels <- if (is_curve) {
    stats::setNames(list(curve_panel(fit, space, 0.95)), space$numeric[1])
  } else {
    input_panels(fit, space, 0.95)
  }
  stack <- function(part) {
    frames <- Map(
      function(panel, name) {
        frame <- as.data.frame(panel[[part]])
        if (nrow(frame) == 0) {
          return(NULL)
        }
        names(frame)[names(frame) %in% panel$by] <- "level"
        x <- if (name %in% names(levels)) {
          level_place(match(name, names(levels)), match(frame[[1]], levels[[name]]))
        } else if (length(panels) > 1) {
          as_numbers(frame[[1]])
        } else {
          frame[[1]]
        }
        cbind(x, frame[-1], input = factor(name, names(panels)))
      },
      panels,
      names(panels)
    )
    do.call(rbind, unname(frames))
  }
  list(bands = stack("bands"), points = stack("points"), by = panels[[1]]$by)
}

band_layers <- function(bands, is_factor, by) {
  kinds <- c(
    `95% prediction` = if (!is.null(bands$prediction_lwr)) "prediction_",
    `95% credible` = ""
  )
  layer <- function(prefix, kind) {
    bands$band <- factor(kind, names(kinds))
    sides <- list(ymin = paste0(prefix, "lwr"), ymax = paste0(prefix, "upr"), alpha = "band")
    fill <- if (is.null(by)) list(fill = ink$line)
    ribbon <- list(
      do.call(mapping, c(sides, fill = if (!is.null(by)) "level")),
      bands[!is_factor, ]
    )
    bars <- cbind(bands, left = as_numbers(bands$x) - 0.1, right = as_numbers(bands$x) + 0.1)[
      is_factor,
    ]
    list(
      if (!all(is_factor)) do.call(ggplot2::geom_ribbon, c(ribbon, fill)),
      if (any(is_factor)) {
        ggplot2::geom_rect(
          do.call(mapping, c(sides, xmin = "left", xmax = "right")),
          bars,
          fill = ink$line
        )
      }
    )
  }
  shades <- c(`95% prediction` = 0.12, `95% credible` = 0.35)
  c(
    do.call(c, unname(Map(layer, kinds, names(kinds)))),
    ggplot2::scale_alpha_manual(NULL, values = shades[names(kinds)])
  )
}

autoplot_curves <- function(fit, space) {
  levels <- if (default_view(fit, space) != "fit") {
    lapply(stats::setNames(nm = space$discrete), axis_values, space = space)
  }
  parts <- if (has_responses(fit)) {
    each <- map_functions(
      fit,
      function(view, k) stacked_panels(seal_fit(view), plot_inputs(view), levels),
      chosen_responses(fit, NULL)
    )
    stack <- function(part) {
      do.call(
        rbind,
        Map(
          function(own, name) cbind(own[[part]], response = factor(name, names(each))),
          each,
          names(each)
        )
      )
    }
    list(bands = stack("bands"), points = stack("points"), by = each[[1]]$by)
  } else {
    stacked_panels(fit, space, levels)
  }
  bands <- parts$bands
  by <- parts$by
  is_factor <- bands$input %in% names(levels)
  several <- nlevels(bands$input) > 1
  coloured <- function(geom, data, ink, y, ...) {
    if (NROW(data) > 0) {
      do.call(
        geom,
        c(
          list(mapping(y = y, colour = if (!is.null(by)) "level"), data, ...),
          if (is.null(by)) list(colour = ink)
        )
      )
    }
  }
  if (!is.null(by)) {
    bands$level <- factor(bands$level)
    parts$points$level <- factor(parts$points$level)
  }
  ggplot2::ggplot(bands, mapping(x = "x")) +
    band_layers(bands, is_factor, by) +
    coloured(ggplot2::geom_point, parts$points, ink$point, "y", alpha = 0.6, size = 1) +
    coloured(ggplot2::geom_line, bands[!is_factor, ], ink$line, "mean") +
    coloured(ggplot2::geom_point, bands[is_factor, ], ink$line, "mean", size = 2.5) +
    ggplot2::labs(
      x = if (!several) levels(bands$input),
      y = if (!has_responses(fit)) response_label(fit, space)
    ) +
    list(
      if (!is.null(by)) ggplot2::labs(colour = by, fill = by),
      if (any(is_factor)) level_scale(levels),
      if (has_responses(fit)) {
        ggplot2::facet_grid(response ~ input, scales = "free")
      } else if (several) {
        ggplot2::facet_wrap("input", scales = "free_x", strip.position = "bottom")
      }
    )
}
