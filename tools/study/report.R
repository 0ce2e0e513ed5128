# From results to findings and tables, in Markdown.

quantities <- c(
  "coefficients",
  "hyperparameters",
  "terms",
  "function inside",
  "function beyond",
  "new rows inside",
  "new rows beyond",
  "parameters",
  "null tests"
)

# A mean, and a limit, that many times the responses' range away from them.
most_reach <- c(10, 1000)
most_error_ratio <- 1.5
coverage_bounds <- c(0.92, 0.98)
test_bounds <- c(0.93, 0.97)
# A chain worth fewer independent draws is no judge.
least_effective <- 50

or_na <- function(x) if (length(x) == 0) NA else x

size_band <- function(rows) {
  cut(
    rows,
    c(0, 50, 400, 3000, 20000, Inf),
    c("20-50", "51-400", "401-3000", "3001-20,000", "over 20,000")
  )
}

# A row for each job. A time ratio is a bound if one of the fits was stopped, and unknown if both
# were.
job_table <- function(results) {
  stacked(results, function(result) {
    peer <- result$peer
    is_fit_stopped <- result$is_stopped && is.null(result$answer_seconds)
    is_judged <- isTRUE(result$sampler$effective >= least_effective)
    data.frame(
      result[c("seed", "rows", "family", "design", "truth", "formula", "is_stopped")],
      size = size_band(result$rows),
      failure = or_na(result$failure),
      seconds = or_na(result$seconds),
      peer = or_na(peer$name),
      time_ratio = if (is_fit_stopped && isTRUE(peer$is_stopped)) {
        NA
      } else {
        or_na(result$seconds / peer$seconds)
      },
      error_ratio = or_na(result$error / peer$error),
      off_scale = or_na(if (!is.null(result$reach)) max(result$reach / most_reach)),
      reach = or_na(result$reach[which.max(result$reach / most_reach)]),
      lapply(c(shift = "shift", width = "width", ours = "ours", theirs = "theirs"), function(name) {
        if (is_judged) result$sampler[[name]] else NA
      })
    )
  })
}

# Each kind of finding, gravest first: how bad each job is, where over 1 is a finding, and its
# words.
job_findings <- function(jobs) {
  list(
    Errors = list(2 * !is.na(jobs$failure), gsub("\\s+", " ", jobs$failure)),
    `Off the data's scale` = list(jobs$off_scale, sprintf("%.3g times the range", jobs$reach)),
    `Over 1.5 times the peer's error` = list(
      jobs$error_ratio / most_error_ratio,
      sprintf("%.2f times %s's", jobs$error_ratio, jobs$peer)
    ),
    `Unlike the sampler` = list(
      pmax(jobs$shift / 0.5, abs(log(jobs$width)) / log(1.5)),
      sprintf("shifted by %.2f SDs, %.2f times as wide", jobs$shift, jobs$width)
    ),
    `Stopped at the limit` = list(
      jobs$is_stopped * (1 + 1 / jobs$rows),
      "fit or answers unfinished"
    ),
    `Slower than the peer` = list(
      jobs$time_ratio,
      sprintf("%.2g s, %.1f times %s's", jobs$seconds, jobs$time_ratio, jobs$peer)
    )
  )
}

repeat_command <- function(seed) sprintf("`Rscript tools/study/show.R %d`", seed)

print_findings <- function(jobs, most) {
  findings <- job_findings(jobs)
  for (title in names(findings)) {
    badness <- findings[[title]][[1]]
    found <- which(badness > 1)
    worst <- utils::head(found[order(-badness[found])], most)
    cat(sprintf("\n## %s: %d of %d\n\n", title, length(found), sum(!is.na(badness))))
    described <- do.call(paste, c(jobs[c("family", "design", "truth", "formula")], sep = ", "))
    lines <- sprintf(
      "- %s %s: %d rows, %s",
      repeat_command(jobs$seed),
      findings[[title]][[2]],
      jobs$rows,
      described
    )
    writeLines(lines[worst])
  }
}

# A row for each interval's record in each cell of the grammar that it belongs to. What is measured
# of one term is in that term's cells, and what is measured of the whole job in those of all its
# terms.
cell_records <- function(results) {
  stacked(Filter(function(result) !is.null(result$coverage), results), function(result) {
    own <- result$coverage
    cells <- lapply(seq_len(nrow(own)), function(k) {
      is_whole <- is.na(own$kind[k]) && own$quantity[k] != "hyperparameters"
      kinds <- if (is_whole) result$kinds else na.omit(own$kind[k])
      strengths <- if (is_whole) result$strengths else na.omit(own$strength[k])
      job_cells(result, kinds, strengths)
    })
    data.frame(
      cell = unlist(cells),
      own[rep(seq_len(nrow(own)), lengths(cells)), c("quantity", "share")],
      seed = result$seed,
      is_discrete = families[[result$family]]$is_discrete
    )
  })
}

cell_names <- function(family, kinds, strengths, design, truth, size) {
  named <- function(label, values) sprintf("%s: %s", label, unique(values))
  c(
    "all",
    named("family", family),
    named("term", kinds),
    named("strength", strengths),
    named("design", design),
    named("truth", truth),
    named("rows", size)
  )
}

job_cells <- function(result, kinds = result$kinds, strengths = result$strengths) {
  cell_names(result$family, kinds, strengths, result$design, result$truth, size_band(result$rows))
}

# A job counts once in a cell. Two kinds may cover more than 98%: a discrete response's limits are
# whole, and a term that is absent lies at the centre of its prior.
cell_coverage <- function(results) {
  records <- cell_records(results)
  stacked(split(records, records[c("cell", "quantity")], drop = TRUE), function(own) {
    shares <- c(tapply(own$share, own$seed, mean))
    may_exceed <- startsWith(own$quantity[1], "new rows") &&
      any(own$is_discrete) ||
      own$cell[1] == "strength: nothing" && own$quantity[1] == "terms"
    bounds <- if (own$quantity[1] == "null tests") test_bounds else coverage_bounds
    excess <- c(bounds[1] - mean(shares), if (!may_exceed) mean(shares) - bounds[2])
    data.frame(
      own[1, c("cell", "quantity")],
      share = mean(shares),
      jobs = length(shares),
      error = max(sd(shares), 0.05, na.rm = TRUE) / sqrt(length(shares)),
      excess = max(excess),
      worst = as.integer(names(shares)[if (excess[1] > 0) which.min(shares) else which.max(shares)])
    )
  })
}

print_row <- function(...) cat("| ", paste(c(...), collapse = " | "), " |\n", sep = "")

print_cells <- function(results, jobs, coverage) {
  median_of <- function(ratios) {
    if (all(is.na(ratios))) "" else sprintf("%.2f", median(ratios, na.rm = TRUE))
  }
  header <- c("Cell", "Jobs", "Stopped", "Slower", "Time ratio", "Error ratio", quantities)
  print_row(header)
  print_row(rep("---", length(header)))
  members <- lapply(results, job_cells)
  all_cells <- cell_names(
    names(families),
    names(term_makers),
    strength_names,
    names(designs),
    c("draw", "fixed"),
    levels(jobs$size)
  )
  for (cell in intersect(all_cells, unlist(members))) {
    own <- jobs[vapply(members, function(cells) cell %in% cells, NA), ]
    shares <- coverage[match(paste(cell, quantities), paste(coverage$cell, coverage$quantity)), ]
    shown <- sprintf(ifelse(shares$excess > 0, "**%.0f**", "%.0f"), 100 * shares$share)
    print_row(
      cell,
      nrow(own),
      sum(own$is_stopped),
      sum(own$time_ratio > 1, na.rm = TRUE),
      median_of(own$time_ratio),
      median_of(own$error_ratio),
      replace(shown, is.na(shares$share), "")
    )
  }
}

# The surest first, each with the job that did most to put it there.
print_poor_cells <- function(coverage, most) {
  out <- coverage[coverage$excess > 0, ]
  cat(sprintf(
    "\n## Coverage outside 92 to 98%%, or 93 to 97%% for tests: %d of %d cells\n\n",
    nrow(out),
    nrow(coverage)
  ))
  out <- utils::head(out[order(-out$excess / out$error), ], most)
  shares <- sprintf("%.1f%% (standard error %.1f)", 100 * out$share, 100 * out$error)
  cells <- paste(out$cell, out$quantity, sep = ", ")
  writeLines(sprintf("- %s %s: %s in %d jobs", repeat_command(out$worst), cells, shares, out$jobs))
}

print_sampler <- function(jobs) {
  jobs <- jobs[!is.na(jobs$shift), ]
  if (nrow(jobs) == 0) {
    return(invisible())
  }
  cat(
    sprintf("\nBeside the sampler, in %d jobs:", nrow(jobs)),
    sprintf("a median shift of %.2f SDs,", median(jobs$shift)),
    sprintf("and %.2f times its width.", median(jobs$width)),
    sprintf("Our bands cover %.1f%%,", 100 * mean(jobs$ours)),
    sprintf("and its own %.1f%%.\n", 100 * mean(jobs$theirs))
  )
}

# `most` is the number of jobs that each list shows.
print_report <- function(results, most = 10) {
  jobs <- job_table(results)
  coverage <- cell_coverage(results)
  cat(sprintf("# %d jobs, the worst first\n", nrow(jobs)))
  print_findings(jobs, most)
  print_poor_cells(coverage, most)
  cat("\n## Each cell of the grammar\n\n")
  cat("Ratios are medians of ours over the peer's. Coverage is in percent.\n\n")
  print_cells(results, jobs, coverage)
  print_sampler(jobs)
}
