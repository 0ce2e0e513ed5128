# A whole job from a seed.

strength_names <- c("nothing", "weak", "moderate", "strong", "overwhelming")

# New rows inside the data, and as many beyond them.
new_rows <- 50

# From 20 to 100,000, and more often few, as in real use.
draw_rows <- function(seed) {
  set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  round(20 * 5000^(runif(1)^1.5))
}

# The sets of families and of terms that jobs are drawn from.
sets_in_use <- function(name) strsplit(Sys.getenv(name, "first,further"), ",")[[1]]

# If it `has_null` term, that is its last.
draw_job <- function(seed, has_null = FALSE) {
  rows <- draw_rows(seed)
  repeat {
    job <- draw_job_of(rows, has_null)
    if (families[[job$family]]$is_usable(job$data$y)) {
      return(c(job, seed = seed))
    }
  }
}

draw_job_of <- function(rows, has_null) {
  in_sets <- Filter(function(own) own$set %in% sets_in_use("STUDY_FAMILIES"), families)
  with_zeros <- Filter(function(own) !is.null(own$zero_level), in_sets)
  design_name <- pick(names(Filter(
    function(own) !own$needs_zeros || length(with_zeros) > 0,
    designs
  )))
  design <- designs[[design_name]]
  allowed <- if (design$needs_zeros) with_zeros else in_sets
  family_name <- pick(names(allowed), vapply(allowed, `[[`, 0, "weight"))
  family <- families[[family_name]]
  # No model draws a stretch of zeros.
  is_draw <- runif(1) < 0.55 && design_name != "zeros" && is.null(family$shown)

  rows <- max(rows, 15 * design$repeats)
  make <- column_makers(design, rows, new_rows)
  fitted <- seq_len(rows)
  # A term for every ten distinct rows at most.
  count <- pick(seq_len(min(4, make$distinct %/% 10)))
  is_used <- term_sets %in% sets_in_use("STUDY_TERMS")
  kinds <- sample(names(term_makers)[is_used], count, TRUE, term_weights[is_used])
  strengths <- sample(5, count, TRUE, c(1, 2, 3, 2, 1))
  if (has_null) {
    strengths[count] <- 1
  }
  if (design_name == "zeros") {
    kinds[1] <- "plunge"
    strengths[1] <- 5
  }
  terms <- lapply(seq_len(count), function(index) {
    sd <- c(0, family$link$strengths)[strengths[index]]
    plan <- list(make = make, sd = sd, is_draw = is_draw, fitted = fitted, index = index)
    c(
      term_makers[[kinds[index]]](plan),
      kind = kinds[index],
      strength = strength_names[strengths[index]]
    )
  })

  f <- Reduce(
    `+`,
    lapply(terms, function(term) {
      Reduce(`+`, lapply(term$parts, `[[`, "values"), c(term$flat %*% term$coefficients))
    })
  )
  f <- f + draw_intercept(f[fitted], family, design_name)
  parameter <- vapply(family$parameter, function(range) log_uniform(1, range[1], range[2]), 0)
  data <- do.call(cbind, lapply(terms, `[[`, "columns"))
  if (!is.null(family$noise_sd)) {
    data <- cbind(data, draw_noise(length(f)))
  }
  data$y <- family$respond(f, if (is.null(data$noise_sd)) parameter else data$noise_sd)
  if (!is.null(family$zeros)) {
    data$w <- runif(length(f))
    data$zeros <- plogis(runif(1, -2, 0) + 2 * data$w - 1)
    data$y <- data$y * (runif(length(f)) > data$zeros)
  }
  list(
    rows = rows,
    distinct = make$distinct,
    family = family_name,
    design = design_name,
    truth = if (is_draw) "draw" else "fixed",
    terms = terms,
    parameter = parameter,
    f = f,
    data = droplevels(data[fitted, ]),
    new = data[-fitted, ],
    place = rep(c("inside", "beyond"), each = new_rows)
  )
}

# From steady noise to a wave that multiplies its SD by 7, with or without differences by batch.
draw_noise <- function(count) {
  w <- runif(count)
  batch <- factor(sample(8, count, TRUE))
  logs <- runif(1) * sinpi(runif(1, 1, 3) * w + runif(1, 0, 2))
  data.frame(w, batch, noise_sd = exp(logs + rnorm(8, 0, pick(c(0, 0.4)))[batch]))
}

draw_intercept <- function(f, family, design_name) {
  level <- runif(1, family$link$intercepts[1], family$link$intercepts[2])
  if (design_name == "zeros") {
    return(level + 1 - quantile(f, 0.7, names = FALSE))
  }
  if (design_name == "rare") {
    # One row in fifty is an event, or four in all.
    return(family$zero_level(max(0.02, 4 / length(f))) - log(mean(exp(f))))
  }
  level - mean(f)
}

# The job's formula as `package` spells it, or NULL if it cannot.
job_formula <- function(job, package, response = families[[job$family]]$response) {
  spellings <- lapply(job$terms, `[[`, package)
  if (any(lengths(spellings) == 0)) {
    return(NULL)
  }
  reformulate(unlist(spellings), response, env = environment(job_formula))
}

job_parts <- function(job) {
  parts <- lapply(job$terms, function(term) lapply(term$parts, c, term[c("kind", "strength")]))
  unlist(parts, recursive = FALSE)
}

# Linear terms alone are a job for blr().
fit_job <- function(job) {
  fitter <- if (length(job_parts(job)) == 0) blr else gpr
  family <- families[[job$family]]
  fitter(job_formula(job, "ours"), job$data, noise_sd = family$noise_sd, family = eval(family$ours))
}
