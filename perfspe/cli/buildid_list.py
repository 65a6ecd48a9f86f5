from perfspe.cli.shared import FileOptions, ReadOptions, opened
from perfspe.cli.stdout import write_text


def buildid_list(capture: FileOptions, read: ReadOptions) -> None:
    """List the binaries of a capture with their build ids.

    Example: perfspe buildid-list -i perf.data
    """
    from perfspe.render.perf.header import build_id_text

    with opened(capture.path, read) as scan:
        text = build_id_text(scan)
    write_text(text)
