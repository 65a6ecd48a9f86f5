"""From a thread, a time and an address to a location in a binary."""
