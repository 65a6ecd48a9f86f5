"""Writes captures in other tools' formats."""
