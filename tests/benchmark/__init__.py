"""The benchmark: large generated captures, read by perf and by perfspe."""
