# Installs woodbury with its dependencies, fits each model to R's own data, and draws a plot.
# Usage: Rscript tools/demo.R
source("tools/install.R")
install_woodbury()
library(woodbury)

fits <- list(
  blr(mpg ~ wt + hp + factor(cyl), mtcars),
  gpr(dist ~ speed, cars, noise_sd = ~speed),
  ppca(~ . - Species, iris),
  dual_ppca(~ . - Species, iris)
)
for (fit in fits) {
  print(fit)
  cat("\n")
}
print(predict(fits[[2]], data.frame(speed = c(5, 15, 30)), type = "moments"))

png("woodbury-demo.png", 1300, 550, res = 120)
par(mfrow = c(1, 2))
plot(fits[[2]], main = "Gaussian process")
plot(fits[[3]], colour = iris$Species, main = "Probabilistic PCA")
invisible(dev.off())
cat("\nWrote woodbury-demo.png\n")
