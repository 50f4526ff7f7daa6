"""Loading and compiling on machines of several kinds, under the stand-in driver."""

import pytest
from gpu_support import needs_toolkit, use_stand_ins
from small_models import two_convolutions

pytestmark = needs_toolkit


@pytest.fixture(autouse=True)
def emulated(monkeypatch):
    use_stand_ins(monkeypatch)


def test_compact_weights_are_packed_before_their_upload(ingot):
    model = ingot.save(two_convolutions())
    folder = ingot.compile(model, "--target=cuda -arch=sm_86", "--weights=compact")
    assert '"preparation"' in (folder / "deploy_graph.json").read_text()
    ingot("verify", model, folder)
