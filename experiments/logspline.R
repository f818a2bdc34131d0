# Rscript logspline.R ROWS GRID LOW HIGH: oldlogspline's density on the grid, one sample to a line.
# ROWS has the columns sample, lower and upper. A line begins with the fit's seconds.
suppressMessages(library(logspline))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
grid <- scan(arguments[2], quiet = TRUE)
bounds <- as.numeric(arguments[3:4])

for (own in split(rows, rows$sample)) {
  exact <- own$lower == own$upper
  right <- !exact & own$upper >= bounds[2]
  left <- !exact & !right & own$lower <= bounds[1]
  given <- list(
    uncensored = own$lower[exact], right = own$lower[right], left = own$upper[left],
    interval = as.matrix(own[!(exact | right | left), c("lower", "upper")])
  )
  given <- c(given[lengths(given) > 0], list(lbound = bounds[1], ubound = bounds[2])[is.finite(bounds)])
  start <- Sys.time()
  capture.output(fit <- try(suppressWarnings(do.call(oldlogspline, given)), silent = TRUE))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  heights <- try(doldlogspline(grid, fit), silent = TRUE)
  if (!is.numeric(heights) || length(heights) != length(grid)) heights <- grid * NaN
  cat("fit", seconds, heights, "\n")
}
