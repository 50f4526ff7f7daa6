"""The compiler inside a program whose locale writes 2,5 for 2.5."""

import json
import locale
import subprocess

import numpy as np
import pytest

import ingot

NUMBERS = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    (tmp_path / "source").write_text(NUMBERS)
    # It fails for the categories that are missing, and still writes this one.
    subprocess.run(["localedef", "-c", "-i", "source", "./comma"], cwd=tmp_path, check=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
    except locale.Error:
        pytest.skip("localedef cannot make a locale; it needs the package locales")
    yield
    locale.setlocale(locale.LC_NUMERIC, "C")


def test_kernel_files_and_databases_keep_their_fractions(tmp_path, monkeypatch, decimal_comma):
    monkeypatch.setenv("INGOT_LOCK_FILE", str(tmp_path / "lock"))
    path = tmp_path / "a.kernel"
    path.write_text("input x: float32[4096]\noutput y: float32[4096]\ny[i] = 2.5 * x[i]\n")
    ingot.tune(path, tmp_path / "db", trials=1, threads=1, output=tmp_path / "out")
    (got,) = ingot.load(tmp_path / "out").run(np.ones(4096, np.float32))
    assert set(got) == {2.5}
    trial = json.loads((tmp_path / "db").read_text().splitlines()[0])
    assert 0 < trial["seconds"] < 1
