"""Builds the planted capture in testdata/planted: `python -m tests.planted`."""

from pathlib import Path

DIRECTORY = Path(__file__).resolve().parents[2] / "testdata" / "planted"
RECORDED_PATH = "/opt/demo/demo"
