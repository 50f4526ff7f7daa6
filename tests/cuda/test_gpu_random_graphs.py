"""A slice of `scripts/fuzz graphs --gpu`, on the emulator."""

from contextlib import closing

import pytest
from cases import Runner
from gpu_support import needs_toolkit, use_stand_ins
from random_graphs.hunt import Hunt
from random_graphs.ranges import RangeHunt

from harness import BIN

pytestmark = needs_toolkit


@pytest.mark.parametrize(
    "seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("kind", [Hunt, RangeHunt])
def test_random_graphs_give_right_results(tmp_path, monkeypatch, seeds, kind):
    use_stand_ins(monkeypatch)
    with closing(Runner(tmp_path)) as runner:
        hunt = kind(runner, on_gpu=True)
        reports = [hunt.check(seed, BIN.parent / "gpu-failures") for seed in seeds]
    assert not any(reports), "\n".join(filter(None, reports))
    assert "gpu_generic" in hunt.seen["templates"]
