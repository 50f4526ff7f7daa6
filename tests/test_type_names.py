"""Two types of one name in one namespace link without a word, and then share inline functions."""

import re
from collections import defaultdict

from harness import ROOT

FOLDERS = [
    "cli",
    "codegen",
    "compiler",
    "frontend",
    "graph",
    "runtime",
    "support",
    "tools",
    "tuner",
]
# clang-format starts these, and only these, at the margin.
OPENING = re.compile(r"namespace ?([\w:]*) \{$")
DEFINITION = re.compile(
    r"(?:struct|class|enum class|enum|union) (\w+)(?: final)?(?: : .*)?(?: \{.*)?$"
)


def types_in(path):
    """The full names of those that are not in an unnamed namespace."""
    namespaces = []
    for line in path.read_text().splitlines():
        if opened := OPENING.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINITION.match(line)) and "" not in namespaces:
            yield "::".join([*namespaces, defined[1]])


def test_no_type_is_defined_twice():
    places = defaultdict(list)
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("*.[ch]*"):
            for name in types_in(path):
                places[name].append(str(path.relative_to(ROOT)))
    assert places["ingot::Tensor"] == ["graph/ir/tensor.h"]
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
