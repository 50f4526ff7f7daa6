"""Times Ingot and other engines in alternating rounds, after checking their results."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from bench import engines, report
from bench.contest import Contest, Entrant, ingot_stamp, run_tool, stamp_of
from bench.workload import study

ROOT = Path(__file__).resolve().parents[1]
MODELS = "yolo11n,yolo11n-seg,yolov8s,resnet50,mobilenetv2,efficientnet-b0,minilm,vit"


def seconds(text: str) -> int:
    return int(text[:-1]) * 60 if text.endswith("m") else int(text.removesuffix("s"))


def names(text: str) -> list[str]:
    return text.split(",")


def counts(text: str) -> list[int]:
    return [int(count) for count in names(text)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--models", type=names, default=MODELS, help="ONNX files, or names for models/export")
    add("--peers", type=names, default=",".join(engines.PEERS), help="the other engines")
    add("--threads", type=counts, default="1,2", help="thread counts")
    add("--rounds", type=int, default=20, help="turns of each engine")
    add("--tune", type=seconds, default=0, help="tuning time for Ingot and TVM, such as 3m")
    add("--exported", type=Path, default=ROOT / "models" / "exported", help="of named models")
    add("--output", "-o", type=Path, default=ROOT / "out" / "bench", help="for the results")
    add("--again", action="store_true", help="time again what an earlier run finished")
    options = parser.parse_args()
    if unknown := set(options.peers) - set(engines.PEERS):
        parser.error(f"no peer is named {', '.join(unknown)}; choose from {engines.PEERS}")
    if options.rounds < 2 or min(options.threads) < 1 or options.tune < 0:
        parser.error("it takes at least 2 rounds and 1 thread, and no negative time")
    return options


def find_model(name: str, exported: Path) -> Path:
    path = Path(name) if name.endswith(".onnx") else exported / f"{name}.onnx"
    if not path.exists() and not name.endswith(".onnx"):
        subprocess.run([ROOT / "models" / "export", name, "-o", exported.resolve()], check=False)
    if not path.exists():
        raise SystemExit(f"error: there is no file {path}")
    return path.resolve()


def list_entrants(options: argparse.Namespace) -> list[Entrant]:
    tuned = [Entrant("ingot-tuned", "ingot", options.tune)] if options.tune else []
    peers = [Entrant(name, name, options.tune if name == "tvm" else 0) for name in options.peers]
    return [Entrant("ingot", "ingot"), *tuned, *peers]


def measure(model: Path, threads: int, options: argparse.Namespace) -> report.Result:
    """The result that an earlier run left for the same settings and build, or else a new one."""
    folder = options.output.resolve() / f"{model.stem}-{threads}"
    record = folder / "result.json"
    settings = [options.peers, options.rounds, options.tune, stamp_of(model), ingot_stamp()]
    earlier: report.Result = json.loads(record.read_text()) if record.exists() else {}
    if earlier.get("settings") == settings and not options.again:
        return earlier
    print(f"==> {model.stem} on {threads} thread(s)", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    workload = study(model, folder)
    result = {
        "model": model.stem,
        "threads": threads,
        "settings": settings,
        "gflop": workload.gflop,
        "peak_gflops": run_tool("ingot-peak", threads)["gflops"],
        "engines": Contest(workload, threads, folder).run(list_entrants(options), options.rounds),
    }
    record.with_suffix(".part").write_text(json.dumps(result))
    record.with_suffix(".part").rename(record)
    return result


def describe_machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def main() -> int:
    options = parse_options()
    models = [find_model(name, options.exported) for name in options.models]
    results = [measure(model, threads, options) for model in models for threads in options.threads]
    entries = [pair for result in results for pair in result["engines"].items()]
    versions = {name: entry["version"] for name, entry in entries if "version" in entry}
    document = {"machine": describe_machine(), "versions": versions, "results": results}
    heading = "; ".join([describe_machine(), *map(" ".join, versions.items())])
    text = f"{heading}\n\n{report.table(results)}"
    (options.output / "results.json").write_text(json.dumps(document, indent=1))
    (options.output / "results.md").write_text(text)
    print(text)
    report.draw_chart(results, options.output / "results.png")
    print(f"Wrote results.md, results.json and results.png in {options.output}", file=sys.stderr)
    return int(any(name.startswith("ingot") and "error" in entry for name, entry in entries))


if __name__ == "__main__":
    sys.exit(main())
