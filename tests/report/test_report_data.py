"""What `profile --html` and `--trace` write. test_in_browser.py has how the page shows it."""

import itertools
import json

import pytest
from profiled import LOOP_AND_BRANCH, MARKUP, ROOFS, data_of, layers, write_database, write_page


def test_the_page_has_each_steps_nodes_bytes_and_buffers(ingot):
    data = data_of(write_page(ingot, ingot.compile(layers()), *ROOFS))
    steps = data["steps"]
    assert [step["kernel"] for step in steps] == [0, 1, 1, 2]
    assert [step["nodes"][0].split()[0] for step in steps] == ["first", "second", "third", "last"]
    assert steps[0]["bytes"] == 4 * (32 * 16 + 16 * 24 + 32 * 24)
    assert data["kernels"][0]["flop"] == 2 * 32 * 16 * 24
    assert all(step["seconds"] > 0 for step in steps)
    lifetimes = {b["name"]: (b["first"], b["last"], b["bytes"]) for b in data["memory"]["buffers"]}
    assert lifetimes == {"out of first": (0, 1, 3072), "b": (1, 2, 3072), "c": (2, 3, 3072)}
    assert data["roofs"]["flops"] == {"value": 100e9, "measured": False}
    assert "tuning" not in data


def test_buffers_of_a_real_model_never_collide(ingot, shared):
    compiled = ingot.compile(shared / "models" / "ultraface.onnx")
    data = data_of(write_page(ingot, compiled))
    buffers = data["memory"]["buffers"]
    assert len(buffers) > 20
    assert 0 <= data["memory"]["arena"] - max(b["offset"] + b["bytes"] for b in buffers) < 64
    for a, b in itertools.combinations(sorted(buffers, key=lambda b: b["offset"]), 2):
        at_once = a["first"] <= b["last"] and b["first"] <= a["last"]
        assert not at_once or a["offset"] + a["bytes"] <= b["offset"]


def test_a_cpus_roofs_are_measured(ingot):
    roofs = data_of(write_page(ingot, ingot.compile(layers())))["roofs"]
    # Wide bounds, which only a loop that the compiler removed would break.
    assert all(roof["measured"] and 0 < roof["value"] < 2e12 for roof in roofs.values())


def test_steps_keep_their_numbers_through_loops_and_branches(ingot):
    data = data_of(write_page(ingot, ingot.compile(LOOP_AND_BRANCH), *ROOFS))
    by_operator = {step["nodes"][-1]: step for step in data["steps"] if step["nodes"]}
    assert [step["calls"] for name, step in by_operator.items() if "MatMul" in name] == [300]
    assert not any("Softmax" in name for name in by_operator)
    assert data["steps"][-1]["number"] == data["memory"]["calls"] - 1 >= len(data["steps"])


def test_the_page_shows_the_plan_that_ran(ingot):
    model = layers()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    data = data_of(write_page(ingot, ingot.compile(model, "--dim=rows=8,16"), "--plan=1", *ROOFS))
    assert {buffer["bytes"] for buffer in data["memory"]["buffers"]} == {4 * 16 * 24}


def test_names_cannot_leave_the_pages_data(ingot):
    page = write_page(ingot, ingot.compile(layers(MARKUP)), *ROOFS)
    assert MARKUP in data_of(page)["steps"][0]["nodes"][0]
    assert "<img" not in page.read_text()


def test_the_tuning_curve_follows_the_schedules_in_use(ingot):
    compiled = ingot.compile(layers(), "--threads=1", "--target=llvm")
    page = write_page(ingot, compiled, "--database", write_database(ingot, compiled), *ROOFS)
    tuning = data_of(page)["tuning"]
    assert tuning["trials"] == [[1, 1.5], [1, None], [1, 0.75], [1, 0.5], [1, 0.9]]
    points = [[0, 4e-3], [3, 3e-3], [4, 2e-3], [5, 3e-3]]
    assert tuning["points"] == [pytest.approx(point) for point in points]
    assert tuning["kernels"] == {"1": {"trials": 5, "failed": 1, "best": 0.75}}


def test_the_curve_reads_what_the_tuner_writes(ingot, monkeypatch):
    monkeypatch.setenv("INGOT_LOCK_FILE", str(ingot.folder / "lock"))
    ingot("tune", ingot.save(layers()), "--database=db", "--trials=4", "--threads=1", "-o", "out")
    assert data_of(write_page(ingot, "out", "--database=db", *ROOFS))["tuning"]["trials"]
    other = ("profile", ingot.compile(LOOP_AND_BRANCH), "--runs=1", "--html=a.html", *ROOFS)
    assert "db has no trials of this model" in ingot(*other, "--database=db").stderr


def test_a_trace_nests_each_call_in_its_run(ingot):
    ingot("profile", ingot.compile(layers(MARKUP)), "--runs=2", "--trace=trace.json")
    events = json.loads((ingot.folder / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["cat"] for span in spans] == ["run", *["kernel"] * 4] * 2
    for run, *calls in (spans[:5], spans[5:]):
        times = [time for call in calls for time in (call["ts"], call["ts"] + call["dur"])]
        times = [run["ts"], *times, run["ts"] + run["dur"]]
        assert times == sorted(times)
        assert MARKUP in calls[0]["args"]["nodes"][0]


def test_a_link_is_written_through_and_stays_a_link(ingot):
    # As /dev/stdout is, when the output goes to a file.
    link, target = ingot.folder / "link.json", ingot.folder / "trace.json"
    target.write_text("longer than any trace" * 1000)
    link.symlink_to(target)
    ingot("profile", ingot.compile(layers()), "--runs=1", "--trace=link.json")
    assert link.is_symlink() and json.loads(target.read_text())["traceEvents"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--database=db"], 2, "--database is for --html"),
        (["--html=a.html", "--bandwidth=0"], 2, "--bandwidth takes a number above 0"),
        (["--html=a.html", "--peak-gflops=nan"], 2, "--peak-gflops takes a number above 0"),
        (["--html=a.html", "--database=absent"], 1, "absent"),
        (["--trace=file/trace.json"], 1, "file"),
    ],
)
def test_bad_options_are_named(ingot, options, status, message):
    (ingot.folder / "file").touch()
    done = ingot("profile", ingot.compile(layers()), "--runs=1", *options, status=status)
    assert message in done.stderr
    assert not (ingot.folder / "a.html").exists()
