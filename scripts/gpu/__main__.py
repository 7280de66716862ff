"""The commands that scripts/test calls."""

import argparse
import os
import re
import sys
from pathlib import Path

from . import bundle, driver, registers, suite


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/test")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("find").add_argument("bundle", type=Path)
    commands.add_parser("registers").add_argument("cache", type=Path)
    pack = commands.add_parser("pack")
    for name in ("bundle", "callers", "fuzz"):
        pack.add_argument(name, type=Path)
    run = commands.add_parser("run", prog="scripts/test gpu")
    for name, kind in (("bundle", Path), ("work", Path), ("driver", str)):
        run.add_argument(name, type=kind, help=argparse.SUPPRESS)
    run.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    run.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    run.add_argument("--seconds", type=float, default=float("inf"), metavar="N")
    run.add_argument("--log", type=Path, metavar="FILE")
    return parser.parse_args()


def main() -> int:
    options = _options()
    if options.command == "find":
        print(driver.find(options.bundle / "lib") or "")
    elif options.command == "registers":
        result = registers.check(options.cache)
        print(*filter(None, [result.output, result.reason]), sep="\n")
        return result.verdict != "passed"
    elif options.command == "pack":
        bundle.pack(options.bundle, options.callers, options.fuzz)
    else:
        if options.jobs < 1:
            raise ValueError("--jobs must be 1 or more")
        bundle.unpack(options.bundle, options.work)
        log = options.log or options.work / "log.txt"
        return not suite.run(options.work, options.driver, options.only, options.jobs, options.seconds, log)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
