"""The command line. `main` is the one place where errors become messages and exit codes."""

import os
import sys

_INTERRUPTED = 130


def main() -> None:
    # Nothing here uses BLAS, and starting its threads delays every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The decoding threads need the interpreter only briefly, but often.
    sys.setswitchinterval(0.0005)
    try:
        code = _run()
        sys.stdout.flush()
    except BrokenPipeError:
        code = 0
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except OSError as error:
        code = _fail(f"{error.filename or 'standard output'}: {error.strerror or error}")
    # Leaving at once skips a second flush into a closed pipe, the wait for worker threads, and tear-down.
    sys.stderr.flush()
    os._exit(code)


def _run() -> int:
    from perfspe.cli.app import run
    from perfspe.errors import PerfspeError

    try:
        run(sys.argv[1:])
    except PerfspeError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory; narrow the work with a filter such as --time or --pid")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 0
    return 0


def _fail(message: str) -> int:
    from perfspe.cli.messages import say

    say("error", message)
    return 2
