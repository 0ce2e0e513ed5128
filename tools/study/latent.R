# The grammar of latent models: a table of some size, rank, types and gaps, and its held-out cells.

# Each type makes a column from its latent function. Counts also have their row's `size`.
cell_types <- list(
  normal = list(family = "gaussian", make = function(latent, size, noise) {
    latent + noise * rnorm(length(latent))
  }),
  student = list(family = "student", make = function(latent, size, noise) {
    latent + noise * rt(length(latent), 4)
  }),
  poisson = list(family = "poisson", make = function(latent, size, noise) {
    rpois(length(latent), exp(latent / 2 + size + runif(1, -1.5, 2)))
  }),
  negbin = list(family = "negbin", make = function(latent, size, noise) {
    rnbinom(length(latent), runif(1, 1, 6), mu = exp(latent / 2 + size + runif(1, -0.5, 3)))
  }),
  gamma = list(family = "Gamma", make = function(latent, size, noise) {
    rgamma(length(latent), 1 / noise^2 + 1) * exp(latent / 2)
  }),
  binary = list(family = "binomial", make = function(latent, size, noise) {
    latent + rlogis(length(latent)) > rnorm(1)
  }),
  ordinal = list(family = "ordinal", make = function(latent, size, noise) {
    ordered(findInterval(latent + rlogis(length(latent)), sort(rnorm(sample(2:5, 1), 0, 1.5))))
  }),
  categorical = list(family = "categorical", make = function(latent, size, noise) {
    logs <- outer(latent, rnorm(sample(3:5, 1)))
    factor(letters[max.col(logs - log(rexp(length(logs))))])
  })
)

latent_grammar <- list(
  ppca = list(types = "normal", fit = function(x, ndim, family) ppca(x, ndim)),
  dual = list(types = "normal", fit = function(x, ndim, family) dual_ppca(x, ndim)),
  factors = list(types = "normal", fit = function(x, ndim, family) ppca(x, ndim, noise = "each")),
  counts = list(types = c("poisson", "negbin"), is_of_one_type = TRUE),
  items = list(types = c("binary", "ordinal"), is_of_one_type = TRUE),
  mixed = list(types = names(cell_types)),
  gplvm = list(types = "normal", is_curved = TRUE, fit = function(x, ndim, family) gplvm(x, ndim))
)

held_out_rows <- 100

draw_latent_job <- function(seed) {
  set.seed(seed)
  name <- sample(names(latent_grammar), 1)
  model <- latent_grammar[[name]]
  rows <- round(exp(runif(1, log(10), log(if (name == "gplvm") 300 else 2000))))
  width <- round(exp(runif(1, log(5), log(60))))
  rank <- sample(min(if (name == "gplvm") 2 else 5, width %/% 3, rows %/% 4), 1)
  count <- rows + held_out_rows
  positions <- matrix(rnorm(count * rank), count)
  is_clustered <- runif(1) < 0.2
  if (is_clustered) {
    positions <- positions / 2 + matrix(rnorm(3 * rank), 3)[sample(3, count, TRUE), ]
  }
  latent <- positions %*% matrix(rnorm(rank * width, 0, runif(1, 0.7, 2) / sqrt(rank)), rank)
  if (isTRUE(model$is_curved)) {
    latent <- 2 * sin(latent + rep(runif(width, 0, 2 * pi), each = count))
  }
  types <- sample(model$types, if (isTRUE(model$is_of_one_type)) 1 else width, TRUE)
  types <- rep_len(types, width)
  noises <- rep_len(runif(if (name %in% c("factors", "mixed")) width else 1, 0.2, 1.2), width)
  sizes <- rnorm(count, 0, sample(c(0, 0.5, 1), 1))
  table <- lapply(seq_len(width), function(j) {
    cell_types[[types[j]]]$make(latent[, j], sizes, noises[j])
  })
  names(table) <- paste0("v", seq_len(width))
  list(
    about = data.frame(
      seed,
      model = name,
      rows,
      width,
      rank,
      gaps = sample(c(0, 0, 0.1, 0.3), 1),
      is_chosen = runif(1) < 0.3,
      is_clustered
    ),
    table = list2DF(table),
    family = stats::setNames(lapply(cell_types[types], `[[`, "family"), names(table)),
    fit = model$fit
  )
}

with_gaps <- function(table, share) {
  # The first two rows keep every column observed.
  table[] <- lapply(table, function(column) {
    replace(column, runif(length(column)) < share & seq_along(column) > 2, NA)
  })
  table
}

# Shares of the hidden cells: those within 1.96 standard errors, where that applies, and those
# within the middle 95% and 50% of 39 imputations, with ties broken at random. They are the training
# rows' own gaps if there are any, and a fifth of new rows' cells.
measure_latent_job <- function(seed) {
  job <- draw_latent_job(seed)
  about <- job$about
  job$family[job$family == "Gamma"] <- list(Gamma("log"))
  own <- seq_len(about$rows)
  training <- with_gaps(job$table[own, ], about$gaps)
  fit_to <- job$fit
  if (is.null(fit_to)) {
    fit_to <- function(x, ndim, family) ppca(x, ndim, family = family)
  }
  started <- proc.time()[[3]]
  warned <- ""
  fit <- withCallingHandlers(
    fit_to(training, if (!about$is_chosen) about$rank, job$family),
    warning = function(warning) {
      warned <<- conditionMessage(warning)
      invokeRestart("muffleWarning")
    }
  )
  seconds <- proc.time()[[3]] - started
  new <- rbind(training, with_gaps(job$table[-own, ], 0.2))
  # A class that training never saw is refused, and so is hidden too.
  for (j in which(!vapply(new, is.numeric, NA))) {
    new[!new[[j]] %in% training[[j]], j] <- NA
  }
  used <- rowSums(is.na(new)) > 0 & rowSums(!is.na(new)) > 0
  used[own[-seq_len(held_out_rows)]] <- FALSE
  new <- new[used, ]
  gaps <- is.na(new)
  truth <- data.matrix(job$table[used, ])
  filled <- predict(fit, new, type = "imputed", se.fit = TRUE)
  is_normal <- gaps & rep(job$family %in% list("gaussian", "student"), each = nrow(new))
  scores <- ((data.matrix(filled$fit) - truth) / filled$se.fit)[is_normal]
  draws <- vapply(
    simulate(fit, 39, newdata = new),
    function(copy) data.matrix(copy)[gaps],
    truth[gaps]
  )
  ranks <- rowSums(draws < truth[gaps]) + runif(sum(gaps)) * (rowSums(draws == truth[gaps]) + 1)
  cbind(
    about,
    ndim = ncol(coef(fit)),
    by_errors = mean(abs(scores) < qnorm(0.975)),
    by_draws = mean(abs(ranks - 20) < 19),
    by_half = mean(abs(ranks - 20) < 10),
    seconds,
    warned = substr(warned, 1, 40)
  )
}

print_latent_report <- function(results) {
  results$size <- cut(results$rows, c(0, 20, 100, Inf), c("10 to 20", "21 to 100", "101 to 2000"))
  cell <- function(own) {
    shares <- colMeans(own[c("by_half", "by_draws", "by_errors")], na.rm = TRUE)
    paste(round(100 * shares[is.finite(shares)]), collapse = " / ")
  }
  cat("Percent of cells within 50% of the draws / 95% of the draws / 1.96 standard errors\n")
  for (name in c("size", "gaps", "is_chosen", "is_clustered")) {
    cells <- tapply(seq_len(nrow(results)), results[c("model", name)], function(k) {
      cell(results[k, ])
    })
    print(cells, quote = FALSE)
  }
  chosen <- results[results$is_chosen, ]
  cat("\nThe dimensions that were chosen, less the true rank\n")
  print(table(chosen$model, sign(chosen$ndim - chosen$rank)))
  cat("\nWarnings\n")
  print(table(results$warned, results$model))
  cat("\nThe worst and the slowest\n")
  print(utils::head(results[order(results$by_draws), 1:13], 8), digits = 2)
  print(utils::head(results[order(-results$seconds), 1:13], 4), digits = 2)
}
