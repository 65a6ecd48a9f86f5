"""The aggregates, the one table of metrics, and a module for each question. They return typed tables."""
