"""Compares two captures function by function."""
