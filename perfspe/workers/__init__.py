"""Forked worker processes. They inherit all that the parent has opened, and know nothing of captures."""
