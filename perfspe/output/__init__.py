"""Renderers: perf's text layouts, rich tables, JSON, HTML and exports."""
