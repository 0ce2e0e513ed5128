# The terms that a job is made of. Each maker takes a `plan`: `make` (the makers of columns), `sd`,
# `is_draw`, `fitted` (which rows are), and `index`, which tells its columns from other terms'.
#
# A term has `columns`; its spelling for each package (`ours`, `mgcv`, `lme4`); linear
# `coefficients` with the columns `flat` that they multiply; and `parts`, one for each term that the
# fit will report. A part has a `label`, true `values` at all rows, the true `parameters` if it is a
# draw, and for the sampler a `prior`.

# `covariance(rows, others)` makes a function from the free parameters to that matrix. Those are
# logs of SDs and length scales and `atanh()` of correlations, and `kinds` says which.
new_part <- function(label, values, parameters, kinds, covariance) {
  list(
    label = label,
    values = values,
    parameters = parameters,
    prior = list(kinds = kinds, covariance = covariance)
  )
}

matern <- function(distance) {
  t <- sqrt(5) * distance
  (1 + t + t^2 / 3) * exp(-t)
}

curve_shape <- function(plan, lengthscale) {
  if (plan$is_draw) draw_curve(lengthscale) else pick(fixed_curves)
}

curve_part <- function(label, values, x, sd, lengthscale, link = function(rows, others) 1) {
  new_part(
    label,
    sd * values,
    c(sd = sd, lengthscale = lengthscale),
    c("sd", "lengthscale"),
    function(rows, others) {
      distance <- abs(outer(x[rows], x[others], `-`))
      linked <- link(rows, others)
      function(free) exp(2 * free[1]) * matern(distance / exp(free[2])) * linked
    }
  )
}

same_level <- function(g) {
  function(rows, others) outer(as.integer(g)[rows], as.integer(g)[others], `==`)
}

draw_effects <- function(plan, g) {
  draw <- if (plan$is_draw) rnorm else pick(fixed_effects)
  draw(nlevels(g))[g]
}

group_part <- function(plan, label, g, sd) {
  new_part(label, sd * draw_effects(plan, g), c(sd = sd), "sd", function(rows, others) {
    same <- same_level(g)(rows, others)
    function(free) exp(2 * free) * same
  })
}

# From a handful of groups to as many as leave each `least` rows.
draw_groups <- function(plan, least, most = 2000) {
  most <- min(most, plan$make$distinct / least)
  plan$make$factor(max(3, floor(log_uniform(1, min(5, most), most))), has_new_levels = TRUE)
}

# In a spelling, `{x}` stands for this term's column `x`.
new_term <- function(plan, columns, ..., parts = list(), linear = NULL, coefficients = NULL) {
  spell <- function(text) gsub("\\{(\\w+)\\}", paste0("\\1", plan$index), text)
  columns <- list2DF(setNames(columns, paste0(names(columns), plan$index)))
  flat <- model.matrix(reformulate(c("1", spell(linear))), columns)[, -1, drop = FALSE]
  rownames(flat) <- NULL
  c(
    list(
      columns = columns,
      parts = lapply(parts, function(part) replace(part, "label", spell(part$label))),
      linear = spell(linear),
      flat = flat,
      coefficients = setNames(as.double(coefficients), colnames(flat))
    ),
    lapply(list(...), spell)
  )
}

term_linear <- function(plan) {
  x <- plan$make$number()
  slope <- plan$sd / sd(x[plan$fitted]) * if (plan$is_draw) rnorm(1) else 1
  new_term(
    plan,
    list(x = x),
    ours = "{x}",
    mgcv = "{x}",
    lme4 = "{x}",
    linear = "{x}",
    coefficients = slope
  )
}

term_factor <- function(plan) {
  f <- plan$make$factor(3)
  effects <- plan$sd * if (plan$is_draw) rnorm(3) else c(-1.2, 0, 1.2)
  new_term(
    plan,
    list(f = f),
    ours = "{f}",
    mgcv = "{f}",
    lme4 = "{f}",
    linear = "{f}",
    coefficients = effects[-1] - effects[1]
  )
}

term_curve <- function(plan) {
  x <- plan$make$number()
  lengthscale <- log_uniform(1, 0.1, 0.7)
  values <- curve_shape(plan, lengthscale)(x)
  new_term(
    plan,
    list(x = x),
    ours = "k_matern({x})",
    mgcv = "s({x}, bs = 'cr', k = KNOTS)",
    parts = list(curve_part("k_matern({x})", values, x, plan$sd, lengthscale))
  )
}

# A curve that falls so far that the last rows are all zero, as at the end of an epidemic.
term_plunge <- function(plan) {
  term <- term_curve(plan)
  term$parts[[1]]$values <- -9 * plogis(20 * (term$columns[[1]] - 0.7))
  term$parts[[1]]$parameters <- NULL
  term
}

term_surface <- function(plan) {
  x <- plan$make$number()
  z <- plan$make$number()
  lengthscales <- log_uniform(2, 0.2, 0.7)
  shape <- if (plan$is_draw) draw_surface(lengthscales) else pick(fixed_surfaces)
  part <- new_part(
    "k_matern({x}, {z})",
    plan$sd * shape(x, z),
    c(sd = plan$sd, lengthscale = lengthscales[1], lengthscale = lengthscales[2]),
    c("sd", "lengthscale", "lengthscale"),
    function(rows, others) {
      across <- outer(x[rows], x[others], `-`)^2
      up <- outer(z[rows], z[others], `-`)^2
      function(free) {
        exp(2 * free[1]) * matern(sqrt(across / exp(2 * free[2]) + up / exp(2 * free[3])))
      }
    }
  )
  new_term(
    plan,
    list(x = x, z = z),
    ours = "k_matern({x}, {z})",
    mgcv = "s({x}, {z}, k = 3 * KNOTS)",
    parts = list(part)
  )
}

# A factor's effect is its level's average over the fitted rows, as it is in gam().
term_by_factor <- function(plan) {
  x <- plan$make$number()
  f <- plan$make$factor(pick(2:3))
  lengthscale <- log_uniform(1, 0.1, 0.7)
  values <- ave(x, f, FUN = function(own) curve_shape(plan, lengthscale)(own))
  averages <- c(tapply(values[plan$fitted], f[plan$fitted], mean))
  label <- "k_matern({x}, by = {f})"
  same <- same_level(f)
  new_term(
    plan,
    list(x = x, f = f),
    ours = "{f} + k_matern({x}, by = {f})",
    mgcv = "{f} + s({x}, by = {f}, bs = 'cr', k = KNOTS, id = '{x}')",
    parts = list(curve_part(label, values - averages[f], x, plan$sd, lengthscale, same)),
    linear = "{f}",
    coefficients = plan$sd * (averages[-1] - averages[1])
  )
}

term_by_number <- function(plan) {
  x <- plan$make$number()
  z <- 2 * plan$make$number() - 0.5
  lengthscale <- log_uniform(1, 0.1, 0.7)
  values <- z * curve_shape(plan, lengthscale)(x)
  label <- "k_matern({x}, by = {z})"
  scaled <- function(rows, others) outer(z[rows], z[others])
  new_term(
    plan,
    list(x = x, z = z),
    ours = label,
    mgcv = "s({x}, by = {z}, bs = 'cr', k = KNOTS)",
    parts = list(curve_part(label, values, x, plan$sd, lengthscale, scaled))
  )
}

# The input counts cycles, and the peer is given its fractional part.
term_period <- function(plan) {
  t <- plan$make$number() * runif(1, 2, 12)
  lengthscale <- log_uniform(1, 0.7, 2)
  shape <- if (plan$is_draw) draw_cycle(lengthscale) else pick(fixed_cycles)
  part <- new_part(
    "k_periodic({t})",
    plan$sd * shape(t),
    c(sd = plan$sd, lengthscale = lengthscale),
    c("sd", "lengthscale"),
    function(rows, others) {
      squares <- 2 * sinpi(outer(t[rows], t[others], `-`))^2
      function(free) exp(2 * free[1] - squares / exp(2 * free[2]))
    }
  )
  term <- new_term(
    plan,
    list(t = t, phase = t %% 1),
    ours = "k_periodic({t}, period = 1)",
    mgcv = "s({phase}, bs = 'cc', k = KNOTS)",
    parts = list(part)
  )
  c(term, list(knots = setNames(list(0:1), names(term$columns)[2])))
}

term_group <- function(plan) {
  g <- draw_groups(plan, 2)
  new_term(
    plan,
    list(g = g),
    ours = "(1 | {g})",
    mgcv = "s({g}, bs = 're')",
    lme4 = "(1 | {g})",
    parts = list(group_part(plan, "(1 | {g})", g, plan$sd))
  )
}

# mgcv has no correlation between the two effects.
term_slopes <- function(plan) {
  g <- draw_groups(plan, 4)
  x <- 2 * plan$make$number() - 1
  correlation <- runif(1, -0.6, 0.6)
  levels <- draw_effects(plan, g)
  slopes <- correlation * levels + sqrt(1 - correlation^2) * draw_effects(plan, g)
  part <- new_part(
    "({x} | {g})",
    plan$sd * (levels + slopes * x),
    c(sd = plan$sd, sd = plan$sd, correlation = correlation),
    c("sd", "sd", "correlation"),
    function(rows, others) {
      same <- same_level(g)(rows, others)
      sums <- same * outer(x[rows], x[others], `+`)
      products <- same * outer(x[rows], x[others])
      function(free) {
        sds <- exp(free[1:2])
        sds[1]^2 * same + tanh(free[3]) * prod(sds) * sums + sds[2]^2 * products
      }
    }
  )
  new_term(
    plan,
    list(x = x, g = g),
    ours = "{x} + (1 + {x} | {g})",
    mgcv = "{x} + s({g}, bs = 're') + s({x}, {g}, bs = 're')",
    lme4 = "{x} + (1 + {x} | {g})",
    parts = list(part),
    linear = "{x}",
    coefficients = plan$sd
  )
}

term_crossed <- function(plan) {
  g <- draw_groups(plan, 3)
  h <- draw_groups(plan, 3, most = 300)
  new_term(
    plan,
    list(g = g, h = h),
    ours = "(1 | {g}) + (1 | {h})",
    mgcv = "s({g}, bs = 're') + s({h}, bs = 're')",
    lme4 = "(1 | {g}) + (1 | {h})",
    parts = list(
      group_part(plan, "(1 | {g})", g, plan$sd),
      group_part(plan, "(1 | {h})", h, plan$sd / 2)
    )
  )
}

# Two subgroups in each group, labelled alike in all of them.
term_nested <- function(plan) {
  g <- draw_groups(plan, 4)
  h <- plan$make$factor(2)
  inner <- factor(2 * as.integer(g) + as.integer(h))
  new_term(
    plan,
    list(g = g, h = h),
    ours = "(1 | {g} / {h})",
    mgcv = "s({g}, bs = 're') + s({g}, {h}, bs = 're')",
    lme4 = "(1 | {g} / {h})",
    parts = list(
      group_part(plan, "(1 | {g})", g, plan$sd),
      group_part(plan, "(1 | {h}:{g})", inner, plan$sd / 2)
    )
  )
}

term_makers <- list(
  plunge = term_plunge,
  linear = term_linear,
  factor = term_factor,
  curve = term_curve,
  surface = term_surface,
  `by factor` = term_by_factor,
  `by number` = term_by_number,
  period = term_period,
  group = term_group,
  slopes = term_slopes,
  crossed = term_crossed,
  nested = term_nested
)
# A plunge comes only with the design that asks for it.
term_weights <- c(0, 2, 1, 3, 1, 1, 1, 1, 2, 1, 1, 1)
