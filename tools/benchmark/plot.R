# Draws each peer's time over woodbury's. `times` has `job`, `runner`, `blas`, `ratio` and
# `stopped`.
plot_ratios <- function(times, file) {
  labels <- paste0(times$job, ": ", times$runner)
  height <- match(labels, rev(unique(labels)))
  colours <- c(reference = "#D55E00", OpenBLAS = "#0072B2")
  png(file, 1200, 200 + 36 * max(height), res = 130)
  on.exit(dev.off())
  par(mar = c(4, 20, 2.5, 1.5), cex = 0.85)
  plot.new()
  plot.window(range(1, 10, times$ratio, na.rm = TRUE), range(height) + c(-0.5, 0.5), log = "x")
  ticks <- axTicks(1)
  axis(1, ticks, format(ticks, drop0trailing = TRUE, trim = TRUE))
  title(xlab = "Peer's time over woodbury's: the peer wins left of 1")
  abline(h = height, col = "grey90")
  abline(v = c(1, 10), col = "grey50", lty = 1:2)
  mtext(unique(labels), 2, line = 0.5, at = unique(height), las = 1, cex = 0.8)
  points(
    times$ratio,
    height + ifelse(times$blas == "reference", 0.14, -0.14),
    pch = ifelse(times$stopped, 1, 16),
    col = colours[times$blas],
    cex = 1.3
  )
  legend(
    grconvertX(0.5, "ndc"),
    grconvertY(1, "ndc"),
    c("Reference BLAS", "OpenBLAS", "Stopped early: a lower bound"),
    col = c(colours, "black"),
    pch = c(16, 16, 1),
    horiz = TRUE,
    bty = "n",
    xjust = 0.5,
    xpd = NA
  )
}
