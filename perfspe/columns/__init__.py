"""Tools for working on whole columns: lazy batches, numbering, look-ups by time, merging and text."""
