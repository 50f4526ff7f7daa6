"""A graph with the right content of every value in it, so that any part of it is a test too."""

from dataclasses import dataclass, replace

from onnx import numpy_helper

from .reference import make_model


def names_read(node):
    """With what its subgraphs take from outside, and some names of their own."""
    inner = [n for attribute in node.attribute for n in attribute.g.node]
    return [name for name in node.input if name] + [name for n in inner for name in names_read(n)]


@dataclass(frozen=True)
class Case:
    """Apart from `nodes`, all is by the values' names."""

    nodes: tuple
    values: dict
    constants: frozenset
    outputs: tuple
    # The elements that may change with the other samples; see samples.py.
    reaches: dict
    # Quantised results that may be rounded either way, and those of them that are likely to be.
    rounded: frozenset
    unsettled: frozenset
    # Whether it needs what only the default algorithms promise, such as exact zeros.
    is_delicate: bool

    def sources(self):
        """The names that are read and that no node makes."""
        made = {name for node in self.nodes for name in node.output}
        read = [name for node in self.nodes for name in names_read(node)] + list(self.outputs)
        return [name for name in dict.fromkeys(read) if name in self.values and name not in made]

    def inputs(self):
        return {name: self.values[name] for name in self.sources() if name not in self.constants}

    def expected(self):
        return [self.values[name] for name in self.outputs]

    def model(self, inputs=None):
        """For its own inputs, or for others of the same names."""
        weights = [
            numpy_helper.from_array(self.values[name], name)
            for name in self.sources()
            if name in self.constants
        ]
        return make_model(self.nodes, inputs or self.inputs(), self.outputs, weights)

    def with_outputs(self, outputs):
        """Without the nodes that these do not need."""
        needed, kept = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(names_read(node))
                kept.append(node)
        return replace(self, nodes=tuple(reversed(kept)), outputs=tuple(outputs)).showing(
            self.unsettled
        )

    def showing(self, names):
        """With those of `names` that its nodes make as further outputs."""
        made = [name for node in self.nodes for name in node.output]
        hidden = [name for name in made if name in names and name not in self.outputs]
        return replace(self, outputs=self.outputs + tuple(hidden))

    def without(self, node):
        """What `node` made becomes an input."""
        others = tuple(other for other in self.nodes if other is not node)
        return replace(self, nodes=others).with_outputs(self.outputs)


def smaller_cases(case):
    made = [name for node in case.nodes for name in node.output]
    for name in made:
        yield case.with_outputs([name])
    for name in case.outputs:
        yield case.with_outputs([other for other in case.outputs if other != name])
    for node in reversed(case.nodes):
        yield case.without(node)


def shrink(case, fails):
    """A part of `case` that still `fails`, and from which no one node or output can go."""

    def size(part):
        return len(part.nodes) + len(part.outputs)

    while True:
        parts = (part for part in smaller_cases(case) if part.outputs and size(part) < size(case))
        smaller = next(filter(fails, parts), None)
        if smaller is None:
            return case
        case = smaller
