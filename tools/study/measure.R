# One job's result: a plain list of what the job is and what was measured, without its data or fits.

# The `value` of `run()`, or its `failure`; its `warnings`; and the `seconds` that it took. With a
# `limit` it runs in a process of its own, so that a hang or a crash is a result too.
attempt <- function(run, limit, is_timed = is.finite(limit)) {
  observed <- function() {
    warnings <- character()
    note <- function(warning) {
      warnings <<- union(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
    once <- function() {
      start <- Sys.time()
      value <- withCallingHandlers(suppressMessages(run()), warning = note)
      list(value = value, seconds = as.double(Sys.time() - start, "secs"), warnings = warnings)
    }
    found <- once()
    # A short time is the better of two, since a new process pays for its first use of memory.
    if (is_timed && found$seconds < 1) {
      found$seconds <- min(found$seconds, once()$seconds)
    }
    found
  }
  guarded <- function() {
    tryCatch(observed(), error = function(e) list(failure = conditionMessage(e)))
  }
  if (is.infinite(limit)) {
    return(guarded())
  }
  child <- parallel::mcparallel(guarded(), silent = TRUE)
  found <- suppressWarnings(parallel::mccollect(child, wait = FALSE, timeout = limit))
  if (is.null(found)) {
    tools::pskill(child$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(child))
    return(list(is_stopped = TRUE, seconds = limit))
  }
  if (is.null(found[[1]])) list(failure = "R crashed") else found[[1]]
}

rmse <- function(a, b) sqrt(mean((a - b)^2))

# A row of a result's coverage. An interval that is missing does not cover.
covered <- function(quantity, truth, lower, upper, term = list(kind = NA, strength = NA)) {
  if (length(truth) > 0) {
    share <- mean((truth >= lower & truth <= upper) %in% TRUE)
    data.frame(quantity, term[c("kind", "strength")], share)
  }
}

stacked <- function(items, make) do.call(rbind, lapply(items, make))

coefficient_coverage <- function(job, fit) {
  limits <- confint(fit, parameter = families[[job$family]]$shown)
  stacked(job$terms, function(term) {
    own <- limits[names(term$coefficients), , drop = FALSE]
    covered("coefficients", term$coefficients, own[, 1], own[, 2], term)
  })
}

# A term has true hyperparameters only if it is a draw, and no interval could cover an SD of 0.
hyperparameter_coverage <- function(job, fit) {
  table <- hyperparameters(fit)
  table <- table[!table$fixed, ]
  of <- function(labels, truth, ...) {
    own <- table[table$term %in% labels, ]
    stopifnot(length(truth) == 0 || identical(own$parameter, names(truth)))
    covered("hyperparameters", truth, own$lwr, own$upr, ...)
  }
  drawn <- Filter(function(part) job$truth == "draw" && part$strength != "nothing", job_parts(job))
  rbind(
    of(c("noise", "family"), job$parameter),
    stacked(drawn, function(part) of(part$label, part$parameters, part))
  )
}

term_coverage <- function(job, fit) {
  inside <- which(job$place == "inside")
  shown <- families[[job$family]]$shown
  bands <- predict(fit, job$new[inside, ], type = "terms", interval = "credible", parameter = shown)
  stacked(job_parts(job), function(part) {
    truth <- part$values[job$rows + inside] - mean(part$values[seq_len(job$rows)])
    covered("terms", truth, bands$lwr[, part$label], bands$upr[, part$label], part)
  })
}

# A test of an absent term covers the truth unless it rejects at 5%.
null_test_coverage <- function(job, fit) {
  stacked(Filter(function(term) term$strength == "nothing", job$terms), function(term) {
    tests <- drop1(fit, c(term$linear, vapply(term$parts, `[[`, "", "label")))
    covered("null tests", na.omit(tests[["Pr(>F)"]]), 0.05, 1, term)
  })
}

place_coverage <- function(job, quantity, truth, lower, upper) {
  stacked(c("inside", "beyond"), function(place) {
    # As a logical index it serves each column of a matrix too.
    own <- job$place == place
    covered(paste(quantity, place), truth[own], lower[own], upper[own])
  })
}

# How far numbers lie from the responses' median, in their range.
reach <- function(numbers, responses) {
  far <- max(abs(numbers - median(responses))) / max(diff(range(responses)), 1e-3)
  if (is.na(far)) Inf else far
}

judge_fit <- function(job, fit) {
  family <- families[[job$family]]
  f <- job$f[-seq_len(job$rows)]
  link <- predict(fit, job$new, type = "link", interval = "credible", parameter = family$shown)
  inside <- job$place == "inside"
  found <- list(link = link, error = rmse(link[inside, "fit"], f[inside]), reach = c(0, 0))
  # Ordered classes' chances depend on the cut points too.
  curves <- if (is.null(family$chances)) {
    place_coverage(job, "function", f, link[, "lwr"], link[, "upr"])
  } else {
    band <- do.call(predict, c(list(fit, job$new, interval = "credible"), family$asked))
    band <- if (is.matrix(band)) as.data.frame(band) else band
    place_coverage(job, "function", family$chances(f, job$parameter), band$lwr, band$upr)
  }
  for (name in intersect(c("zeros", "noise_sd"), names(family))) {
    band <- predict(fit, job$new, interval = "credible", parameter = name)
    curves <- rbind(curves, covered("parameters", job$new[[name]], band[, "lwr"], band[, "upr"]))
  }
  responses <- NULL
  if (is.function(family$observed)) {
    band <- predict(fit, job$new, interval = "prediction")
    y <- family$observed(job$new$y)
    responses <- place_coverage(job, "new rows", y, band[, "lwr"], band[, "upr"])
    # Counts that are all zero still have a scale.
    scale <- c(family$observed(c(job$data$y, if (family$is_discrete) 1)), y)
    found$reach <- c(reach(band[, "fit"], scale), reach(band, scale))
  }
  parts <- if (is.null(family$has_own_scale)) {
    rbind(
      coefficient_coverage(job, fit),
      hyperparameter_coverage(job, fit),
      term_coverage(job, fit)
    )
  }
  found$coverage <- rbind(parts, null_test_coverage(job, fit), curves, responses)
  found
}

judge_peer <- function(job, limit) {
  peer <- peer_for(job)
  if (is.null(peer)) {
    return(NULL)
  }
  inside <- which(job$place == "inside")
  found <- attempt(peer$fit, limit)
  if (!is.null(found$value)) {
    predicted <- attempt(function() peer$predict(found$value, job$new[inside, ]), Inf)
    found$error <- if (!is.null(predicted$value)) rmse(predicted$value, job$f[job$rows + inside])
  }
  c(list(name = peer$name), found[names(found) != "value"])
}

# Our band beside the sampler's: the shift in its SDs, and the ratio of the widths.
judge_by_sampler <- function(job, link, steps) {
  set.seed(job$seed)
  sampled <- sample_job(job, steps)
  f <- job$f[-seq_len(job$rows)]
  list(
    shift = sqrt(mean(((link[, "fit"] - sampled$mean) / sampled$sd)^2)),
    width = exp(mean(log((link[, "upr"] - link[, "lwr"]) / (sampled$upr - sampled$lwr)))),
    ours = mean(f >= link[, "lwr"] & f <= link[, "upr"]),
    theirs = mean(f >= sampled$lwr & f <= sampled$upr),
    effective = sampled$effective
  )
}

# `limit` is in seconds, for each fit and for our answers. With no `steps` there is no sampler.
run_job <- function(seed, limit = Inf, steps = 3000) {
  job <- draw_job(seed)
  fitting <- attempt(function() fit_job(job), limit)
  answering <- if (!is.null(fitting$value)) {
    attempt(function() judge_fit(job, fitting$value), limit, is_timed = FALSE)
  }
  result <- c(
    job[c("seed", "rows", "family", "design", "truth")],
    list(
      formula = paste(vapply(job$terms, `[[`, "", "ours"), collapse = " + "),
      kinds = vapply(job$terms, `[[`, "", "kind"),
      strengths = vapply(job$terms, `[[`, "", "strength"),
      seconds = fitting$seconds,
      answer_seconds = answering$seconds,
      is_stopped = isTRUE(fitting$is_stopped) || isTRUE(answering$is_stopped),
      failure = c(fitting$failure, answering$failure),
      warnings = c(fitting$warnings, answering$warnings),
      peer = judge_peer(job, limit)
    ),
    answering$value[c("error", "reach", "coverage")]
  )
  has_sampler <- !is.null(families[[job$family]]$log_density) &&
    all(lengths(lapply(job_parts(job), `[[`, "prior")) > 0)
  if (has_sampler && job$rows <= sampled_rows && steps > 0 && !is.null(answering$value)) {
    result$sampler <- judge_by_sampler(job, answering$value$link, steps)
  }
  result
}

# Loads each package's code, so that no job's time includes that.
warm_up <- function() {
  data <- data.frame(x = sin(1:60), g = gl(6, 10), y = 1:60 %% 7)
  suppressMessages(suppressWarnings({
    gpr(y ~ k_matern(x) + (1 | g), data, family = poisson())
    mgcv::gam(y ~ s(x), poisson(), data, method = "REML")
    lme4::glmer(y ~ x + (1 | g), data, poisson())
    glmmTMB::glmmTMB(y ~ x + (1 | g), data, poisson())
    loadNamespace("survival")
  }))
  invisible()
}
