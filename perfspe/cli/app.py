"""The table of commands. Only the one that runs is imported."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from perfspe.cli.perf_syntax import command_position, normalized
from perfspe.version import VERSION

_AS_PERF, _STALLS, _CAPTURES = "Stand in for perf", "Find out why code stalls", "Check, compare and export"
COMMANDS = {
    "explain": "Start here",
    "report": _AS_PERF,
    "script": _AS_PERF,
    "dump": _AS_PERF,
    "buildid-list": _AS_PERF,
    "browse": _STALLS,
    "hotspots": _STALLS,
    "memory": _STALLS,
    "sharing": _STALLS,
    "branches": _STALLS,
    "annotate": _STALLS,
    "types": _STALLS,
    "callers": _STALLS,
    "timeline": _STALLS,
    "info": _CAPTURES,
    "verify": _CAPTURES,
    "diff": _CAPTURES,
    "export": _CAPTURES,
}
"""Each command's group in `--help`. Its function has its name, in the module of that name."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from perfspe.loops import NATIVE

        print(f"perfspe {VERSION} ({'C accelerator' if NATIVE else 'pure Python, no accelerator'})")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and stop."),
    ] = False,
) -> None:
    """Reads Arm SPE captures: as perf report and perf script do, and to find out why code stalls."""


def _quietly(command: Callable[..., None]) -> Callable[..., None]:
    """Ends with success when the reader has had enough; typer would make that a failure."""

    @wraps(command)
    def run(**values: Any) -> None:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        with suppress(BrokenPipeError):
            command(**values)

    return run


def run(arguments: list[str]) -> None:
    position = command_position(arguments)
    chosen = arguments[position] if position is not None and arguments[position] in COMMANDS else None
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="rich"
    )
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_root)
    for name in [chosen] if chosen else [] if arguments == ["--version"] else COMMANDS:
        from perfspe.cli.shared import with_shared_options

        function = name.replace("-", "_")
        command = getattr(import_module(f"perfspe.cli.{function}"), function)
        summary, _, rest = command.__doc__.partition("\n")
        example = rest.rpartition("Example: ")[2].strip()
        short_help = f"{summary}\n[dim]{example}[/dim]"
        app.command(name, rich_help_panel=COMMANDS[name], short_help=short_help)(
            _quietly(with_shared_options(command))
        )
    group: Any = typer.main.get_command(app)
    if chosen and position is not None:
        known = {
            name: param
            for param in group.commands[chosen].params
            for name in (*param.opts, *param.secondary_opts)
        }
        valued = {name for name, param in known.items() if not getattr(param, "is_flag", False)}
        rest = arguments[:position] + arguments[position + 1 :]
        arguments = [chosen, *normalized(chosen, rest, {*known, "-h", "--help"}, valued)]
    group.main(arguments, prog_name="perfspe")
