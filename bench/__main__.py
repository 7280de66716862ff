"""Times anyDNN beside PyTorch's cuBLAS and cuDNN. A ratio is the peer's time over ours."""

import argparse
import re
import sys
from pathlib import Path

import anydnn

from . import report, worker
from .report import Result
from .suites import SUITES


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__, epilog=f"suites: {', '.join(SUITES)}")
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="run the rows whose suite/group/name match any of these regexes")
    add("--list", action="store_true", help="name the rows and run nothing")
    add("--output", type=Path, metavar="TSV", help="write the results to this file")
    add("--implementation", default="", metavar="PATTERN", help="use each primitive's first kernel of a matching name")
    add("--layers", action="store_true", help="print each layer's time in ResNet-50")
    add("--tiny", action="store_true", help="cap every size, to check that the rows run")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="give up on a row after this long (default: 60)")
    peer = parser.add_mutually_exclusive_group().add_argument
    peer("--skip-peer", action="store_true", help="check against the peer, but do not time it")
    peer("--reuse-peer", type=Path, metavar="TSV", help="likewise, and take its times from an earlier --output")
    options = parser.parse_args()
    options.time_peer = not (options.skip_peer or options.reuse_peer)
    return options


def _rows(options: argparse.Namespace) -> list[worker.Row]:
    rows = [(case, Result(suite, case.group, case.name)) for suite in SUITES for case in SUITES[suite](options.tiny)]
    patterns = [re.compile(pattern) for pattern in options.patterns or [""]]
    for pattern in patterns:
        if not any(pattern.search(result.key) for _, result in rows):
            raise ValueError(f"no row matches {pattern.pattern!r}: --list names them")
    earlier = {each.key: each for each in report.read(options.reuse_peer)[1]} if options.reuse_peer else {}
    for _, result in rows:
        if result.key in earlier:
            result.peer_us, result.copy_us = earlier[result.key].peer_us, earlier[result.key].copy_us
    return [(case, result) for case, result in rows if any(pattern.search(result.key) for pattern in patterns)]


def main() -> int:
    options = _options()
    rows = _rows(options)
    if options.list:
        print("\n".join(result.key for _, result in rows))
        return 0
    anydnn.library_path()
    if options.output:
        options.output.touch()
    machine = ""
    results: list[Result] = []
    for message in worker.run(rows, options):
        if isinstance(message, Result):
            if not results or (results[-1].suite, results[-1].group) != (message.suite, message.group):
                print(f"== {message.suite}/{message.group}")
            results.append(message)
            print(report.row(message), flush=True)
            if options.output:
                report.write(options.output, machine, results)
        elif not machine:
            machine = message + ("; the peer's times are from another run" if options.reuse_peer else "")
            print(f"# {machine}\n{report.HEADING}", flush=True)
    print()
    for group, members in report.by_group(results).items():
        print(report.summary(group, members))
    return any(result.failure for result in results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError, re.error) as error:
        sys.exit(f"bench: {error}")
