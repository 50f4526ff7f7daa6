"""Times Ingot and other engines in alternating rounds, after checking their results."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import engines, report
from bench.contest import Contest, ingot_stamp, run_tool, stamp_of
from bench.precision import examination_for, list_entrants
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
    add("--peers", type=names, help="the other engines; if none, all that can take part")
    add("--precision", choices=["fp32", "bf16", "int8"], default="fp32", help="of every engine")
    add("--calibrate", type=Path, help="a folder of photos or .npz files, for the int8 quantisers")
    add("--evaluate", type=Path, help="another such folder, to judge accuracy on")
    add("--samples", type=int, help="judge on no more than this many")
    add("--peer-files", action="store_true", help="also time Ingot on the peers' int8 files")
    add("--avx2", action="store_true", help="hold every engine to AVX2")
    add("--threads", type=counts, default="1,2", help="thread counts")
    add("--rounds", type=int, default=20, help="turns of each engine")
    add("--tune", type=seconds, default=0, help="tuning time for Ingot and TVM, such as 3m")
    add("--exported", type=Path, default=ROOT / "models" / "exported", help="of named models")
    add("--output", "-o", type=Path, default=ROOT / "out" / "bench", help="for the results")
    add("--again", action="store_true", help="time again what an earlier run finished")
    options = parser.parse_args()
    able = engines.PEERS if options.precision == "fp32" else engines.LOW_PRECISION_PEERS
    able = engines.AVX2_PEERS if options.avx2 else able
    options.peers = options.peers or able
    if unable := set(options.peers) - set(able):
        parser.error(f"{', '.join(unable)} is no peer with these options; choose from {able}")
    if options.precision != "int8" and (options.peer_files or options.calibrate):
        parser.error("--peer-files and --calibrate need --precision int8")
    if options.rounds < 2 or min(options.threads) < 1 or options.tune < 0:
        parser.error("it takes at least 2 rounds and 1 thread, and no negative time")
    if options.samples is not None and options.samples < 1:
        parser.error("--samples takes at least 1")
    return options


def find_model(name: str, exported: Path) -> Path:
    path = Path(name) if name.endswith(".onnx") else exported / f"{name}.onnx"
    if not path.exists() and not name.endswith(".onnx"):
        subprocess.run([ROOT / "models" / "export", name, "-o", exported.resolve()], check=False)
    if not path.exists():
        raise SystemExit(f"error: there is no file {path}")
    return path.resolve()


def describe_precision(options: argparse.Namespace) -> str:
    return f"{options.precision}{'-avx2' if options.avx2 else ''}"


def measure(model: Path, options: argparse.Namespace) -> Iterator[report.Result]:
    """For each thread count, what an earlier run left for these settings, or else a new result."""
    settings = [options.peers, options.rounds, options.tune, stamp_of(model), ingot_stamp()]
    settings += [str(options.calibrate), str(options.evaluate), options.samples, options.peer_files]
    examination = None
    for threads in options.threads:
        folder = options.output.resolve() / f"{model.stem}-{describe_precision(options)}-{threads}"
        record = folder / "result.json"
        earlier: report.Result = json.loads(record.read_text()) if record.exists() else {}
        if earlier.get("settings") == settings and not options.again:
            yield earlier
            continue
        print(f"==> {model.stem} on {threads} thread(s)", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        workload = study(model, folder)
        entrants = list_entrants(workload, options)
        examination = examination or examination_for(workload, options)
        contest = Contest(workload, threads, folder, examination)
        result = {
            "model": model.stem,
            "threads": threads,
            "settings": settings,
            "gflop": workload.gflop,
            "peak_gflops": run_tool("ingot-peak", threads)["gflops"],
            "engines": contest.run(entrants, options.rounds),
        }
        record.with_suffix(".part").write_text(json.dumps(result))
        record.with_suffix(".part").rename(record)
        yield result


def describe_machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def main() -> int:
    options = parse_options()
    models = [find_model(name, options.exported) for name in options.models]
    results = [result for model in models for result in measure(model, options)]
    entries = [pair for result in results for pair in result["engines"].items()]
    versions = {name: entry["version"] for name, entry in entries if "version" in entry}
    document = {"machine": describe_machine(), "versions": versions, "results": results}
    precision = document["precision"] = describe_precision(options)
    heading = "; ".join([describe_machine(), precision, *map(" ".join, versions.items())])
    text = f"{heading}\n\n{report.table(results)}"
    (options.output / "results.json").write_text(json.dumps(document, indent=1))
    (options.output / "results.md").write_text(text)
    print(text)
    report.draw_chart(results, options.output / "results.png")
    print(f"Wrote results.md, results.json and results.png in {options.output}", file=sys.stderr)
    return int(any(name.startswith("ingot") and "error" in entry for name, entry in entries))


if __name__ == "__main__":
    sys.exit(main())
