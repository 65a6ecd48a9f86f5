"""Source lines and inlined calls from DWARF 2 to 5, read only for the units that are asked about."""
