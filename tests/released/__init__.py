"""What a released version promised. `python -m tests.released DIRECTORY` writes it down."""
