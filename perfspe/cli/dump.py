from perfspe.cli.shared import FileOptions, ReadOptions, opened
from perfspe.cli.stdout import write_blocks
from perfspe.errors import OptionError


def dump(capture: FileOptions, read: ReadOptions) -> None:
    """Print every SPE packet, as perf report -D does.

    Example: perfspe dump perf.data -C 0 | less
    """
    from perfspe.render.perf.dump import dump_text

    if any((read.pid, read.tid, read.comms, read.dsos, read.symbols, read.time)):
        raise OptionError("the dump shows whole buffers, so of the filters only -C applies")
    with opened(capture.path, read, streams=True) as session:
        write_blocks(dump_text(session))
        session.survey()
