"""The build lets each component include only those that docs/architecture.md puts before it."""

import json
import shlex
import subprocess

import pytest

from harness import BIN, ROOT


def can_include(source, header):
    commands = json.loads((BIN.parent / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if entry["file"] == str(ROOT / source))
    roots = [word for word in shlex.split(command) if word.startswith("-I")]
    probe = f'#if !__has_include("{header}")\n#error\n#endif\n'
    run = subprocess.run(
        ["c++", *roots, "-E", "-xc++", "-"], input=probe.encode(), capture_output=True, cwd="/"
    )
    return run.returncode == 0


@pytest.mark.parametrize(
    ("source", "earlier", "forbidden"),
    [
        ("graph/ir/expr.cpp", "support/error.h", "graph/interpreter/interpreter.h"),
        ("graph/analysis/patterns.cpp", "graph/ir/expr.h", "graph/passes/passes.h"),
        ("codegen/target/target.cpp", "support/error.h", "codegen/cpu/backend.h"),
        ("codegen/cpu/backend.cpp", "codegen/schedule/backend.h", "codegen/cuda/backend.h"),
        ("codegen/cuda/backend.cpp", "codegen/schedule/backend.h", "codegen/cpu/backend.h"),
        ("compiler/compile.cpp", "codegen/generate.h", "codegen/cpu/backend.h"),
        ("runtime/loading/model.cpp", "runtime/loading/model.h", "support/error.h"),
    ],
)
def test_an_include_against_the_layers_is_not_found(source, earlier, forbidden):
    assert (ROOT / forbidden).exists()
    assert can_include(source, earlier)
    assert not can_include(source, forbidden)
