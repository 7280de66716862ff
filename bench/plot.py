"""Draws the ratios in files of results: a dot for each judged row, and a bar at each group's geometric mean."""

import argparse
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from . import report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.plot", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="TSV", help="from `python -m bench --output`")
    parser.add_argument("--output", required=True, type=Path, help="the picture, such as ratios.svg or ratios.png")
    options = parser.parse_args()
    try:
        runs = [report.read(path) for path in options.results]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    groups = report.by_group(result for _, results in runs for result in results if result.judged)
    if not groups:
        parser.error("no row is judged: each failed, or has no peer's time, or one too short")

    figure = Figure(figsize=(9, 1.4 + 0.3 * len(groups)), layout="constrained")
    axes = figure.subplots()
    labels = []
    for line, (group, results) in enumerate(groups.items()):
        ratios = [result.ratio for result in results]
        mean = statistics.geometric_mean(ratios)
        axes.plot(ratios, [line] * len(ratios), "o", color="tab:blue", alpha=0.45, markeredgewidth=0)
        axes.plot(mean, line, "|", color="black", markersize=14, markeredgewidth=2)
        labels.append(f"{group}  {mean:.2f}")
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("the peer's time over anyDNN's (above 1, anyDNN is faster)")
    axes.set_yticks(range(len(groups)), labels)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    figure.suptitle("\n".join(dict.fromkeys(machine for machine, _ in runs)), fontsize="small")
    figure.savefig(options.output, dpi=120)


if __name__ == "__main__":
    main()
