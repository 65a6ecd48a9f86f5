"""One streaming group-by, and the reports built on it. They return plain tables."""
