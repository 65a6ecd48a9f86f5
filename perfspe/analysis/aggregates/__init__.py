"""Sums over records. Each can be merged with another of its kind, in any order, with one result."""
