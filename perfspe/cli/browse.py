import os
import sys
from importlib.util import find_spec

from perfspe.analysis.ranking import Order
from perfspe.cli.shared import FileOptions, ReadOptions, opened
from perfspe.cli.view import Sort
from perfspe.errors import MissingDependencyError, OptionError
from perfspe.perfdata.source import STDIN


def browse(capture: FileOptions, read: ReadOptions, order: Sort = Order.OWN) -> None:
    """Explore a capture in the terminal: from hot lines to code, fields and callers.

    Example: perfspe browse perf.data
    """
    if not find_spec("textual"):
        raise MissingDependencyError("browse needs Textual; install it with: pip install textual")
    if capture.path == STDIN:
        raise OptionError("browse reads keys from standard input, so give the capture as a file")
    is_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    if not is_terminal or os.environ.get("TERM") == "dumb":
        raise OptionError("browse needs a terminal (over SSH, use ssh -t); perfspe hotspots prints to a pipe")
    from perfspe.browser.reader import PageReader

    with opened(capture.path, read, warns=False) as scan:
        scan.require_spe()
    with PageReader(scan.capture, order, read.full_names, read.strict) as reader:
        # Only now, so that the reader is forked without it.
        from perfspe.browser.app import run_browser

        run_browser(reader)
