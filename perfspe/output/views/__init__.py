"""The views' tables, described once in `sections` and rendered for the terminal, as JSON and as HTML."""
