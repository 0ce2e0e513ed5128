# Saves small fits of every model and method, with their predictions, for the current format
# version. Run it once when that version changes; a file that has been released is never replaced.
library(woodbury)
data <- transform(mtcars[c("mpg", "wt", "hp", "cyl")], cyl = factor(cyl))
formula <- mpg ~ cyl + k_rbf(log(hp), name = "power") + k_matern(wt, by = cyl)
fits <- list(
  primal = blr(mpg ~ poly(wt, 2) + hp + cyl, data),
  dual = blr(as.matrix(data[2:3]), data$mpg, solver = "dual"),
  flat = blr(mpg ~ ., data, prior = prior_flat()),
  ard = blr(mpg ~ ., data, prior = prior_ard()),
  chunks = blr(mpg ~ ., data_chunks(split(data, data$cyl))),
  exact = gpr(formula, data, noise_sd = ~wt),
  vecchia = gpr(formula, data, method = vecchia(8)),
  inducing = gpr(formula, data, method = inducing(10)),
  ppca = ppca(~ . - cyl, data, ndim = 1, scale. = TRUE),
  gaps = ppca(replace(as.matrix(data[1:3]), c(3, 40), NA), 1),
  dual_ppca = dual_ppca(data[1:3], 1),
  gplvm = gplvm(data[1:3], 1, scale. = TRUE),
  sparse_gplvm = gplvm(data[1:3], 1, scale. = TRUE, method = inducing(8))
)
new <- transform(data[1:4, ], wt = wt + 0.1)
path <- sprintf("tests/testthat/fixtures/format-%d.rds", fits[[1]]$format_version)
stopifnot(!file.exists(path))
dir.create(dirname(path), showWarnings = FALSE)
predictions <- lapply(fits, predict, new, se.fit = TRUE)
evidence <- vapply(fits, logLik, 0)
saveRDS(mget(c("fits", "new", "predictions", "evidence")), path, compress = "xz")
