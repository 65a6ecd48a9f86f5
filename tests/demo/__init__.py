"""Builds the synthetic demo in testdata/demo: `python -m tests.demo`."""

from pathlib import Path

DIRECTORY = Path(__file__).resolve().parents[2] / "testdata" / "demo"
RECORDED_PATH = "/opt/demo/demo"
