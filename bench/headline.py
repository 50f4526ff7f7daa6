"""The README's table and chart, from the folders of one benchmark run for each precision."""

import argparse
import json
import statistics
from pathlib import Path

from bench.in_process import row
from bench.report import speeds

# By precision, thread count and model.
Speeds = dict[str, dict[int, dict[str, float]]]


def read(folder: str) -> dict[int, dict[str, float]]:
    found: dict[int, dict[str, float]] = {}
    for result in json.loads(Path(folder, "results.json").read_text())["results"]:
        found.setdefault(result["threads"], {})[result["model"]] = speeds(result)["ingot"][1]
    return found


def print_table(runs: Speeds) -> None:
    print(row("Precision", "Models", "YOLO11n", "Geometric mean", "The least"))
    print(row(*["---"] * 5))
    for precision, counts in runs.items():
        yolo = ", ".join(f"{models['yolo11n']:.2f}" for models in counts.values())
        means = ", ".join(f"{statistics.geometric_mean(m.values()):.2f}" for m in counts.values())
        least, name = min((speed, name) for m in counts.values() for name, speed in m.items())
        print(row(precision, len(counts[1]), yolo, means, f"{least:.2f}, on {name}"))


def draw_chart(runs: Speeds, path: Path) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for counts in runs.values() for name in counts[1]))
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(runs)
    for slot, (precision, counts) in enumerate(runs.items()):
        places = [names.index(name) - 0.4 + (slot + 0.5) * width for name in counts[1]]
        bars = axes.bar(places, list(counts[1].values()), width, label=precision)
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set_xticks(range(len(names)), names, fontsize=9)
    axes.set(title="Speed on one thread, where the fastest peer in the same precision is 1")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=len(runs))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run headline", description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="PRECISION=FOLDER")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the chart's file")
    options = parser.parse_args()
    runs = {name: read(folder) for name, folder in (run.split("=", 1) for run in options.runs)}
    print_table(runs)
    draw_chart(runs, options.output)


if __name__ == "__main__":
    main()
