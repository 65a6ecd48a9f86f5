"""DWARF as a tree of entries, on top of the units and rows that `symbols/dwarf/` reads."""
