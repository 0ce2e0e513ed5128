# The GP-LVM's defaults on labelled data: how often a row's nearest neighbour on a map of two
# dimensions has another label, and how well cells are imputed. Run: Rscript tools/latent-study.R
library(woodbury)

public <- function(name, package) {
  get(utils::data(list = name, package = package, envir = environment()))
}
labelled <- function(values, label) {
  kept <- stats::complete.cases(values, label)
  values <- data.matrix(values)[kept, ]
  list(values = scale(values[, apply(values, 2, stats::sd) > 0]), label = label[kept])
}
from <- function(name, package, columns, label) {
  data <- as.data.frame(public(name, package))
  labelled(data[columns], data[[label]])
}
# A surface, turned at random among ten columns, with a little noise.
generated <- function(points, label) {
  turn <- qr.Q(qr(matrix(stats::rnorm(10 * ncol(points)), 10)))
  list(values = points %*% t(turn) + stats::rnorm(10 * nrow(points), sd = 0.03), label = label)
}

set.seed(1)
u <- stats::runif(600)
v <- stats::runif(600)
squares <- (floor(6 * u) + floor(2 * v)) %% 2
angle <- 1.5 * pi * (1 + 2 * u)
bend <- 3 * pi * (u - 0.5)
cluster <- rep(1:8, 50)
sets <- list(
  iris = labelled(iris[1:4], iris$Species),
  crabs = labelled(MASS::crabs[4:8], interaction(MASS::crabs$sp, MASS::crabs$sex)),
  glass = labelled(MASS::fgl[1:9], MASS::fgl$type),
  penguins = from("penguins", "palmerpenguins", 3:6, "species"),
  sonar = from("Sonar", "mlbench", 1:60, "Class"),
  ionosphere = from("Ionosphere", "mlbench", 3:34, "Class"),
  vehicles = from("Vehicle", "mlbench", 1:18, "Class"),
  vowels = from("Vowel", "mlbench", 2:10, "Class"),
  `Swiss roll` = generated(cbind(angle * cos(angle), 15 * v, angle * sin(angle)) / 7, squares),
  `S curve` = generated(cbind(sin(bend), 2 * v, sign(bend) * (cos(bend) - 1)), squares),
  clusters = generated(
    matrix(stats::rnorm(64), 8)[cluster, ] + stats::rnorm(3200, sd = 0.5),
    cluster
  )
)

errors <- function(map, label) {
  distances <- `diag<-`(as.matrix(stats::dist(map)), Inf)
  round(100 * mean(label[max.col(-distances, "first")] != label), 1)
}

study <- function(set) {
  values <- set$values
  gaps <- sample(length(values), length(values) / 10)
  filled <- lapply(list(gplvm, ppca), function(model) {
    predict(model(replace(values, gaps, NA)), type = "imputed", se.fit = TRUE)
  })
  misses <- lapply(filled, function(at) (at$fit - values)[gaps])
  data.frame(
    rows = nrow(values),
    ppca = errors(predict(ppca(values)), set$label),
    gplvm = errors(predict(gplvm(values)), set$label),
    bayes = errors(predict(gplvm(values, positions = "bayes")), set$label),
    rmse_over_ppca = round(sqrt(mean(misses[[1]]^2) / mean(misses[[2]]^2)), 2),
    coverage = round(mean(abs(misses[[1]]) < 1.96 * filled[[1]]$se.fit[gaps]), 2)
  )
}

print(do.call(rbind, lapply(sets, study)))
