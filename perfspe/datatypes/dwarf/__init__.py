"""Reads DWARF entries on demand.

Clang writes no sibling links, so finding a function means stepping over its whole unit. pyelftools decodes
every attribute on the way. This reader steps over entries, and decodes only those that are asked for.
"""
