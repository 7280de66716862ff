"""The command `anydnn`."""

import argparse
import runpy
import signal
import sys

from .._library import Error
from .info import info
from .replay import replay
from .warm import warm


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # For `anydnn replay LOG | head`.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _run(sys.argv[1:])
    except (Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    if arguments[:1] == ["run"]:
        from .run import run

        return run(arguments[1:])
    if arguments[:1] == ["demo"]:
        return _demo(arguments[1:])
    parser = argparse.ArgumentParser(prog="anydnn", description="oneDNN's C API on any OpenCL device.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="list the devices", description="Lists the engines and their devices.")
    commands.add_parser("demo", help="classify a photo, or continue a text")
    commands.add_parser("run", help="start a program that was built for oneDNN")
    about = "Runs each primitive of a log on anyDNN, and prints a table of their times. Exits with 1 if any cannot run."
    add = commands.add_parser("replay", help="time the primitives of a log", description=about).add_argument
    about = "Fills the disk cache with the kernels of a log, in several processes. Exits with 1 if any cannot be built."
    add_to_warm = commands.add_parser("warm", help="compile the primitives of a log", description=about).add_argument
    add_to_warm("--jobs", type=_count, metavar="N", help="the most processes (default: one for each core)")
    about = "the output of a program run with ONEDNN_VERBOSE=1, or - for standard input"
    for each in (add, add_to_warm):
        each("log", metavar="LOG", help=about)
    about = "Checks each family of kernels against a reference, and times some. Exits with 1 if any check fails."
    add_to_check = commands.add_parser("check", help="verify a device", description=about).add_argument
    add_to_check("--only", default="", metavar="REGEX", help="the checks whose names match, such as '^gemm|conv'")
    about = "the GPU engine, as `anydnn info` counts (default: 0)"
    for each in (add, add_to_warm, add_to_check):
        each("--engine", type=int, default=0, metavar="INDEX", help=about)
    options = parser.parse_args(arguments)
    if options.command == "info":
        info()
    elif options.command == "check":
        from .check import check  # Its imports would be a good part of `warm`'s time.

        sys.exit(0 if check(options.engine, options.only) else 1)
    elif options.command == "warm":
        sys.exit(0 if warm(options.log, options.engine, options.jobs) else 1)
    elif not replay(options.log, options.engine):
        sys.exit(1)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count of 1 or more")
    return int(text)


def _demo(arguments: list[str]) -> None:
    """The demo reads its own options, and needs packages that the other commands do without."""
    sys.argv[1:] = arguments
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # A download that is cut off must end in an error.
    try:
        runpy.run_module("anydnn._demo", run_name="__main__")
    except ModuleNotFoundError as error:
        sys.exit(f"error: the demo needs {error.name}: install anydnn with its extra, as anydnn[demo]")
