# Runs those test files that match the variable PATTERN, and that no other process has claimed in
# the folder CLAIMS. The largest go first, so that the processes end together.
files <- dir("tests/testthat", "^test-.*[.]R$", full.names = TRUE)
topics <- sub("^test-(.*)[.]R$", "\\1", basename(files[order(-file.size(files))]))
# This file is small, but opens every fixture, and takes the longest.
topics <- topics[order(topics != "saved-fits")]
for (topic in grep(Sys.getenv("PATTERN"), topics, value = TRUE)) {
  if (dir.create(file.path(Sys.getenv("CLAIMS"), paste0("claim-", topic)), showWarnings = FALSE)) {
    seconds <- system.time(testthat::test_dir(
      "tests/testthat",
      filter = paste0("^", topic, "$"),
      package = "woodbury",
      load_package = "installed",
      reporter = "check"
    ))[["elapsed"]]
    cat(topic, "took", round(seconds), "s\n")
  }
}
