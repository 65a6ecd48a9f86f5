"""SPE bytes to packets to records, and the tables of events, operations and cores."""
