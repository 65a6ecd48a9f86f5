"""From records to samples: their threads and symbols, the event groups, data sources and filters."""
