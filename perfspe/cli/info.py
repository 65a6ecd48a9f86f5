from perfspe.cli.shared import FileOptions, Json, ReadOptions, opened
from perfspe.cli.stdout import write_json


def info(capture: FileOptions, read: ReadOptions, as_json: Json = False) -> None:
    """Say how a capture was recorded, what it lacks, and how to get that.

    Example: perfspe info perf.data
    """
    from perfspe.analysis.inspection import inspect
    from perfspe.render.terminal.info import info_json, print_info

    with opened(capture.path, read, warns=False) as scan:
        found = inspect(scan)
    if as_json:
        write_json(info_json(found))
    else:
        from perfspe.render.terminal.console import make_console

        print_info(make_console(), found)
