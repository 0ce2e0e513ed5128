# Maps over two inputs.

# The two inputs of a geometry, or else of the first kernel term that has just two numeric ones.
map_axes <- function(fit, space) {
  kernel <- fit$model$settings$kernel
  leaves <- if (!is.null(kernel)) {
    Filter(function(leaf) !leaf$type %in% c("linear", "effects"), kernel_leaves(kernel))
  }
  own <- lapply(leaves, function(leaf) {
    intersect(inputs_of(labels_of(leaf$inputs), fit, space), space$numeric)
  })
  pairs <- c(list(space$points$names[1:2]), own)
  named <- space$numeric[vapply(
    coordinate_patterns,
    function(pattern) grep(pattern, tolower(space$numeric))[1],
    0L
  )]
  names <- Find(function(pair) length(pair) == 2, pairs) %||%
    if (anyNA(named)) space$numeric[1:2] else named
  if (identical(rev(names), named)) named else names
}

coordinate_patterns <- c(
  "^(x|x.?(loc|coord).*|lon|long|longitude|lng|east.*)$",
  "^(y|y.?(loc|coord).*|lat|latitude|north.*)$"
)

aspect_of_degrees <- function(latitudes) 1 / max(cospi(mean(range(latitudes)) / 180), 0.1)

# Inputs whose ranges are alike, or that are plainly coordinates, are drawn at equal scale.
map_aspect <- function(fit, space, names) {
  values <- lapply(space$inputs[names], as_numbers)
  on_sphere <- names(Filter(
    function(variable) is_on_sphere(variable$call),
    fit$design$variables
  ))
  is_named <- mapply(grepl, coordinate_patterns, tolower(names))
  is_degrees <- all(names %in% inputs_of(on_sphere, fit, space)) ||
    all(is_named) && startsWith(tolower(names[2]), "lat") && all(abs(values[[2]]) <= 90)
  spans <- vapply(values, function(own) diff(range(own)), 0)
  if (is_degrees) {
    aspect_of_degrees(values[[2]])
  } else if (
    all(is_named) || identical(names, space$points$names[1:2]) || max(spans) < 3 * min(spans)
  ) {
    1
  }
}

# Which grid points are further from every training point than a tenth of the plot's side, or than
# the data's own spacing if that is more.
far_from_data <- function(grid, points) {
  sides <- vapply(grid, function(axis) diff(range(as_numbers(axis))), 0)
  scaled <- function(columns) scale_columns(do.call(cbind, lapply(columns, as_numbers)), 1 / sides)
  grid <- scaled(grid)
  points <- unique(round(scaled(points), 2))
  nearest <- rep(Inf, nrow(grid))
  for (i in seq_len(nrow(points))) {
    nearest <- pmin(nearest, (grid[, 1] - points[i, 1])^2 + (grid[, 2] - points[i, 2])^2)
  }
  nearest > max(0.1, 0.8 / sqrt(nrow(points)))^2
}

map_grid <- function(space, names) {
  stats::setNames(
    list(axis_values(space, names[1], 80), axis_values(space, names[2], 80, space$ylim)),
    names
  )
}

# The two inputs of new data, with those as the attribute `data`.
map_cells <- function(fit, space, names) {
  columns <- as.list(as_new_data(fit$design, space$newdata, "newdata"))
  source <- space$points$source
  check_columns_present(c(source, setdiff(names, space$points$names)), names(columns), "newdata")
  if (!is.null(source)) {
    coordinates <- conform_points(columns[[source]], fit$design$prototypes[[source]], source)
    columns[space$points$names] <- as.data.frame(coordinates)
  }
  structure(list2DF(columns[names]), data = space$newdata)
}

map_over <- function(fit, space, names, level, terms = NULL) {
  is_given <- !is.null(space$newdata)
  axes <- if (is_given) map_cells(fit, space, names) else map_grid(space, names)
  # No map shows prediction limits, and only a Gaussian response has them for free.
  map <- bands_over(fit, space, axes, level, terms, has_exact_sites(fit$model$family))
  if (!is_given) {
    map[far_from_data(map[1:2], space$inputs[names]), -(1:2)] <- NA
  }
  map
}

# A cell's side along one axis: the grid's step or, for scattered points, one that fills the plot.
cell_side <- function(values) {
  steps <- diff(sort(unique(signif(values, 10))))
  span <- diff(range(values))
  if (length(steps) > 0 && min(steps) > span / 2000) min(steps) else span / sqrt(length(values)) / 2
}

# A bar of colours in the right margin.
draw_colour_key <- function(ends, palette) {
  limits <- graphics::par("usr")
  line <- diff(graphics::grconvertX(0:1, "lines", "user"))
  bottom <- limits[3] + 0.15 * diff(limits[3:4])
  height <- 0.7 * diff(limits[3:4])
  edges <- bottom + height * seq(0, 1, length.out = length(palette) + 1)
  graphics::rect(
    limits[2] + 0.4 * line,
    edges[-length(edges)],
    limits[2] + 1.1 * line,
    edges[-1],
    col = palette,
    border = palette,
    xpd = NA
  )
  marks <- Filter(function(mark) mark >= ends[1] && mark <= ends[2], pretty(ends))
  graphics::text(
    limits[2] + 1.1 * line,
    bottom + height * (marks - ends[1]) / diff(ends),
    format(marks, trim = TRUE),
    pos = 4,
    offset = 0.2,
    cex = 0.8,
    xpd = NA
  )
}

# Colours each of a `field`'s values, and draws their key.
map_colours <- function(values, field) {
  palette <- if (field == "mean") mean_palette() else uncertainty_palette()
  ends <- range(values, finite = TRUE)
  ends <- ends + c(-1, 1) * (diff(ends) == 0) * (abs(ends[1]) + 1) / 100
  draw_colour_key(ends, palette)
  palette[pmin(1 + floor(length(palette) * (values - ends[1]) / diff(ends)), length(palette))]
}

# Rows that are not `marked` are hollow.
draw_map <- function(fit, map, field, space, names, title, ..., marked = NULL) {
  saved <- graphics::par(mar = pmax(graphics::par("mar"), c(0, 0, 0, 3.6)))
  on.exit(graphics::par(saved))
  defaults <- list(
    xlab = names[1],
    ylab = names[2],
    main = title,
    asp = map_aspect(fit, space, names),
    las = 0
  )
  open_panel(map[[1]], map[[2]], defaults, ...)
  values <- map[[field]]
  colours <- map_colours(values, field)
  x <- as_numbers(map[[1]])
  y <- as_numbers(map[[2]])
  half <- c(cell_side(x), cell_side(y)) / 2
  graphics::rect(
    x - half[1],
    y - half[2],
    x + half[1],
    y + half[2],
    col = colours,
    border = colours,
    lwd = 0.5
  )
  shown <- evenly_spaced(length(space$inputs[[names[1]]]), 1500)
  graphics::points(
    space$inputs[[names[1]]][shown],
    space$inputs[[names[2]]][shown],
    pch = if (is.null(marked)) 16 else ifelse(marked[shown], 21, 1),
    bg = "white",
    cex = if (length(shown) > 200 + 200 * !is.null(marked)) 0.2 else 0.5,
    col = "#00000066"
  )
  key <- if (is.null(marked)) {
    list(legend = "Rows", pch = 16)
  } else {
    list(legend = c("Its rows", "Others"), pch = c(21, 1), pt.bg = "white")
  }
  do.call(draw_legend, c(list(x[!is.na(values)], y[!is.na(values)], col = "#00000066"), key))
  map
}

# Says where the inputs that are not on the map are held.
held_inputs_note <- function(space, names) {
  held <- setdiff(c(space$numeric, space$discrete), c(names, space$groups))
  if (is.null(space$newdata) && length(held) > 0) {
    paste("at", listing(paste(held, "=", vapply(space$typical[held], format, "", digits = 3)), 3))
  }
}

plot_maps <- function(fit, space, level, ...) {
  names <- map_axes(fit, space)
  map <- map_over(fit, space, names, level)
  local_panels(2)
  marked <- if (is_binary(fit)) training_response(fit) == 1
  title <- paste(
    c(response_label(fit, space, "Mean of "), held_inputs_note(space, names)),
    collapse = ", "
  )
  draw_map(fit, map, "mean", space, names, title, ..., marked = marked)
  draw_map(fit, map, "sd", space, names, "Epistemic SD", ...)
}
