"""From records to samples: their threads, event groups and data sources, and the one table of fields."""
