"""The perf.data container: header, attrs, features and records, in file, pipe and directory form."""
