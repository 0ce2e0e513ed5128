# The GP-LVM's defaults on labelled data: how often a row's nearest neighbour on a map of two
# dimensions has another label, and how well cells are imputed. Run: Rscript tools/latent-study.R
source("tools/install.R")
install_missing(c("HSAUR3", "kernlab", "mclust", "mlbench", "modeldata", "palmerpenguins", "pgmm"))
library(woodbury)

public <- function(name, package) {
  get(utils::data(list = name, package = package, envir = environment()))
}
labelled <- function(values, label) {
  kept <- which(stats::complete.cases(values, label))
  kept <- kept[unique(round(seq(1, length(kept), length.out = min(length(kept), 1000))))]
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
  wine = from("wine", "pgmm", -1, 1),
  `olive oils` = from("olive", "pgmm", 3:10, 2),
  coffee = from("coffee", "pgmm", 3:14, 1),
  banknotes = from("banknote", "mclust", -1, 1),
  `breast masses` = from("wdbc", "mclust", 3:32, 2),
  thyroid = from("thyroid", "mclust", -1, 1),
  diabetes = from("diabetes", "mclust", -1, 1),
  letters = from("LetterRecognition", "mlbench", -1, 1),
  shuttle = from("Shuttle", "mlbench", 1:9, 10),
  zoo = from("Zoo", "mlbench", 1:16, 17),
  Pima = from("PimaIndiansDiabetes", "mlbench", 1:8, 9),
  soybeans = from("Soybean", "mlbench", -1, 1),
  votes = from("HouseVotes84", "mlbench", -1, 1),
  biopsies = from("biopsy", "MASS", 2:10, 11),
  spam = from("spam", "kernlab", 1:57, 58),
  musk = from("musk", "kernlab", 1:166, 167),
  cells = from("cells", "modeldata", 3:58, 2),
  scat = from("scat", "modeldata", 6:14, 1),
  pottery = from("pottery", "HSAUR3", 1:9, 10),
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
    columns = errors(values, set$label),
    ppca = errors(predict(ppca(values)), set$label),
    gplvm = errors(predict(gplvm(values)), set$label),
    bayes = errors(predict(gplvm(values, positions = "bayes")), set$label),
    rmse_over_ppca = round(sqrt(mean(misses[[1]]^2) / mean(misses[[2]]^2)), 2),
    coverage = round(mean(abs(misses[[1]]) < 1.96 * filled[[1]]$se.fit[gaps]), 2)
  )
}

print(do.call(rbind, lapply(sets, study)))
