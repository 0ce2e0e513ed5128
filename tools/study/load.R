# Reads the study's code from `folder` into `into`.
load_study <- function(folder = "tools/study", into = globalenv()) {
  files <- c(
    "truths",
    "designs",
    "families",
    "terms",
    "terms-places",
    "draw",
    "peers",
    "sampler",
    "measure",
    "report",
    "latent"
  )
  for (file in files) {
    sys.source(file.path(folder, paste0(file, ".R")), into)
  }
  invisible(into)
}
