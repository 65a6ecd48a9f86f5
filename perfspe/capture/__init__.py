"""An open capture, which never changes, and the scans that read it."""
