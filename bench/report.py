"""The table and the chart of a list of results, each one model at one thread count."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

Result = dict[str, Any]

# Speeds are relative to the faster of these.
BASELINES = ["onnxruntime", "openvino"]
COLUMNS = ["Model", "Threads", "Engine", "ms", "Speed (quartiles)", "Of peak"]
COLUMNS += ["Compile s", "Compile MB", "Load ms", "Peak MB"]
ACCURACY_COLUMNS = ["Agreement", "Relative error"]


def speeds(result: Result) -> dict[str, list[float]]:
    """The quartiles of each engine's speed over the baseline's, paired round by round."""
    times = {name: entry["ms"] for name, entry in result["engines"].items() if "ms" in entry}
    baselines = [times[name] for name in BASELINES if name in times]
    if not baselines:
        return {}
    baseline = min(baselines, key=statistics.median)
    return {
        name: statistics.quantiles(
            [theirs / ours for theirs, ours in zip(baseline, own, strict=True)], method="inclusive"
        )
        for name, own in times.items()
    }


def figures(result: Result, name: str) -> list[str]:
    entry = result["engines"][name]
    if "error" in entry:
        return ["failed"] + [""] * 6
    milliseconds = statistics.median(entry["ms"])
    speed = speeds(result).get(name)

    def with_alone(key: str) -> str:
        return f"{entry[key]:.0f}" + (f" ({entry['alone'][key]:.0f})" if "alone" in entry else "")

    return [
        f"{milliseconds:.2f}",
        f"{speed[1]:.2f} ({speed[0]:.2f}-{speed[2]:.2f})" if speed else "",
        f"{result['gflop'] / milliseconds * 1e3 / result['peak_gflops']:.0%}",
        f"{entry['compile_s']:.1f}",
        f"{entry['compile_mb']:.0f}",
        with_alone("load_ms"),
        with_alone("peak_mb"),
    ]


def accuracy(entry: dict[str, Any]) -> list[str]:
    if "agreement" not in entry:
        return ["", ""]
    agreement = entry["agreement"]
    figure = f"{agreement:.4f}" if entry["measure"] == "cosine" else f"{agreement * 100:.1f}"
    return [f"{figure} {entry['measure']} on {entry['samples']}", f"{entry['relative_error']:.4f}"]


def summary(results: list[Result]) -> list[str]:
    medians = defaultdict(list)
    for result in results:
        for name, quartiles in speeds(result).items():
            medians[result["threads"], name].append(quartiles[1])
    return [
        f"- {name}, {threads} thread(s), {len(values)} model(s): geometric mean "
        f"{statistics.geometric_mean(values):.2f}, lowest {min(values):.2f}"
        for (threads, name), values in sorted(medians.items())
    ]


def table(results: list[Result]) -> str:
    entries = [(result, name) for result in results for name in result["engines"]]
    rows = [COLUMNS]
    rows += [[r["model"], str(r["threads"]), name, *figures(r, name)] for r, name in entries]
    accuracies = [accuracy(result["engines"][name]) for result, name in entries]
    if any(map(any, accuracies)):
        rows = [row + more for row, more in zip(rows, [ACCURACY_COLUMNS, *accuracies], strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    lines += ["", f"Speed is relative to the faster of {' and '.join(BASELINES)} that ran."]
    lines += ["Load and peak figures in brackets are of a program with only Ingot's runtime.", ""]
    lines += summary(results)
    lines += [
        f"- {name} failed on {r['model']}, {r['threads']} thread(s): {r['engines'][name]['error']}"
        for r, name in entries
        if "error" in r["engines"][name]
    ]
    return "\n".join(lines) + "\n"


def draw_chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    counts = sorted({result["threads"] for result in results})
    names = list(dict.fromkeys(name for result in results for name in result["engines"]))
    figure = Figure(figsize=(11, 3.4 * len(counts)), layout="constrained")
    for axes, threads in zip(figure.subplots(len(counts), squeeze=False).flat, counts, strict=True):
        shown = [result for result in results if result["threads"] == threads]
        width = 0.8 / len(names)
        for slot, name in enumerate(names):
            bars = {x: s[name] for x, s in enumerate(map(speeds, shown)) if name in s}
            axes.bar(
                [x - 0.4 + (slot + 0.5) * width for x in bars],
                [q[1] for q in bars.values()],
                width,
                yerr=[[q[1] - q[0] for q in bars.values()], [q[2] - q[1] for q in bars.values()]],
                color=f"C{slot}",
                label=name if bars else None,
            )
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set_xticks(range(len(shown)), [result["model"] for result in shown])
        axes.set(title=f"{threads} thread(s)", ylabel="speed over the baseline (higher is faster)")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path)
