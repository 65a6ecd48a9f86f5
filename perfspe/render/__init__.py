"""Turns results into text: perf's layouts, the terminal, JSON and HTML. Nothing here computes a figure."""
