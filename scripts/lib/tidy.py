"""Runs clang-tidy on the given source files, and on the headers that they include.

Nearly all of clang-tidy's time goes to the system headers, once per translation unit. So files
with equal flags are checked together in one unit, and a clean result is remembered by content.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ingot" / "clang-tidy"
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
BATCH_SIZE = 16

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINITION = re.compile(
    r"^(?!TEST|template)(?=\w)[^(={\n]*?(\w+)(?: : .*| ?[(={].*)$", re.MULTILINE
)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    # Exists once this content has passed.
    stamp: Path
    private_names: frozenset[str]


@cache
def text_of(path: Path) -> str:
    return path.read_text()


def checking_flags(command: str) -> tuple[str, ...]:
    """The flags of a compile command that decide what the code means."""
    words = iter(shlex.split(command)[1:])
    flags: list[str] = []
    for word in words:
        if word in ("-isystem", "-include"):
            flags += [word, next(words)]
        elif word.startswith(f"-I{ROOT}/build/include/"):
            # The build checks what a component may include. One root lets more files share a unit.
            flags.append(f"-I{ROOT}")
        elif word.startswith(("-I", "-D", "-U", "-std", "-m")):
            flags.append(word)
    roots = sorted({flag for flag in flags if flag.startswith("-I")})
    return (*roots, *(flag for flag in flags if flag not in roots))


def own_includes(path: Path, flags: tuple[str, ...]) -> set[Path]:
    """`path` and the project's headers that it reaches."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    reached, pending = {path}, [path]
    while pending:
        current = pending.pop()
        for name in INCLUDE.findall(text_of(current)):
            candidates = (folder / name for folder in [current.parent, *folders])
            header = next((file.resolve() for file in candidates if file.is_file()), None)
            if header and header.is_relative_to(ROOT) and header not in reached:
                reached.add(header)
                pending.append(header)
    return reached


def private_names(text: str) -> frozenset[str]:
    """A guess at the names that would clash with another file's in one unit."""
    names = {name for body in UNNAMED_NAMESPACE.findall(text) for name in DEFINITION.findall(body)}
    return frozenset(names | ({"main"} if "\nint main(" in text else set()))


def describe(path: Path, flags: tuple[str, ...], configuration: str) -> Source:
    contents = [text_of(file) for file in sorted(own_includes(path, flags))]
    key = json.dumps([configuration, str(path), flags, contents]).replace(str(ROOT), "")
    stamp = CACHE / hashlib.sha256(key.encode()).hexdigest()
    return Source(path, flags, stamp, private_names(text_of(path)))


def make_batches(sources: list[Source]) -> list[list[Source]]:
    def fits(source: Source, batch: list[Source]) -> bool:
        return len(batch) < BATCH_SIZE and all(
            other.flags == source.flags and other.private_names.isdisjoint(source.private_names)
            for other in batch
        )

    batches: list[list[Source]] = []
    for source in sources:
        home = next((batch for batch in batches if fits(source, batch)), None)
        if home is None:
            batches.append([source])
        else:
            home.append(source)
    return sorted(batches, key=len, reverse=True)


def check(batch: list[Source]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=batch[0].path.suffix) as unit:
        unit.write("".join(f'#include "{source.path}"\n' for source in batch))
        unit.flush()
        command = [*TIDY, unit.name, "--", *batch[0].flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        for source in batch:
            source.stamp.touch()
        return True
    if len(batch) > 1 and "[clang-diagnostic-error]" in result.stdout:
        # The files may only clash with each other.
        halves = [check(batch[::2]), check(batch[1::2])]
        return all(halves)
    print(result.stdout or result.stderr, flush=True)
    return False


def main(names: list[str]) -> int:
    database = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    paths = [Path(name).resolve() for name in names if name.endswith((".cpp", ".c"))]
    # Which of the CUDA tests are built depends on whether the toolkit is installed.
    optional = ROOT / "tests" / "cuda"
    if skipped := [path for path in paths if path not in commands and optional in path.parents]:
        print(f"skipped, as not built here: {', '.join(path.name for path in skipped)}")
        paths = [path for path in paths if path not in skipped]
    if unbuilt := [str(path) for path in paths if path not in commands]:
        print(f"no CMake target builds {', '.join(unbuilt)}; add it, or run scripts/build")
        return 1
    version = subprocess.run([TIDY[0], "--version"], capture_output=True, text=True, check=True)
    configuration = version.stdout + text_of(ROOT / ".clang-tidy")
    sources = [describe(path, checking_flags(commands[path]), configuration) for path in paths]
    pending = [source for source in sources if not source.stamp.exists()]
    batches = make_batches(pending)
    print(f"{len(pending)} of {len(sources)} files to check, in {len(batches)} units", flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, batches))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
