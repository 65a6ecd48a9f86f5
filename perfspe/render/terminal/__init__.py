"""Tables for the terminal, printed with rich."""
