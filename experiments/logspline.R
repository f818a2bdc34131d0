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
  # oldlogspline sometimes never returns, so each fit runs in a process with a time limit.
  job <- parallel::mcparallel({
    attempt <- function() capture.output(fit <<- suppressWarnings(do.call(oldlogspline, given)))
    attempt()
    start <- Sys.time()
    attempt()
    c(as.numeric(Sys.time() - start, units = "secs"), doldlogspline(grid, fit))
  }, silent = TRUE)
  found <- parallel::mccollect(job, wait = FALSE, timeout = 2)[[1]]
  if (is.null(found)) {
    tools::pskill(job$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(job))
  }
  if (!is.numeric(found) || length(found) != length(grid) + 1) found <- c(NaN, grid * NaN)
  cat("fit", found, "\n")
}
