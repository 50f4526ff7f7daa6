"""`ingot tune` and its database, with the faults that a long run meets."""

import contextlib
import fcntl
import json
import os
import pty
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest
from small_models import contents, two_convolutions

from harness import BIN, ROOT

MATMUL = ROOT / "examples" / "kernels" / "matmul_64.kernel"


@pytest.fixture(autouse=True)
def own_lock(tmp_path, monkeypatch):
    """Tests that run side by side do not wait for each other."""
    monkeypatch.setenv("INGOT_LOCK_FILE", str(tmp_path / "lock"))


@pytest.fixture
def start_tuner(ingot):
    """Starts a tuner on the small matmul, and ends it with the test."""
    tuners = []

    def start(*options, **settings):
        command = [BIN / "ingot", "tune", MATMUL, "--database=db.jsonl", "--threads=1", "--verbose"]
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **settings}
        tuners.append(
            subprocess.Popen([*command, *options], cwd=ingot.folder, text=True, **settings)
        )
        return tuners[-1]

    yield start
    for tuner in tuners:
        tuner.kill()
        tuner.wait()


def trials(ingot, name="db.jsonl"):
    records = map(json.loads, (ingot.folder / name).read_text().splitlines())
    return [record for record in records if record["event"] == "trial"]


def schedules(records):
    return [json.dumps([record["task"], record["schedule"]]) for record in records]


def await_trial(tuner):
    """The schedule of the next trial that the tuner reports."""
    for line in tuner.stderr:
        if " trial: " in line:
            return line[line.rindex("[") + 1 : line.rindex("]")]
    raise AssertionError("the tuner ended")


def descendants(process):
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_running(process):
    with contextlib.suppress(OSError):
        return ") Z " not in Path(f"/proc/{process}/stat").read_text()
    return False


def assert_all_end(processes):
    for _ in range(3000):
        if not any(map(is_running, processes)):
            return
        time.sleep(0.01)
    raise AssertionError("a worker outlived its tuner")


def test_doctor(ingot):
    assert "FAILED" not in ingot("doctor").stdout
    report = ingot(
        "doctor", "--runner", "absent-worker", "--runner", BIN / "ingot-worker", status=1
    )
    assert "FAILED  absent-worker" in report.stdout
    assert "not found" in report.stdout
    assert f"ok      {BIN}/ingot-worker" in report.stdout


def test_tune_resume_compile_and_inspect(ingot):
    model = ingot.save(two_convolutions())
    tune = ("tune", model, "--database", "db.jsonl", "--threads", 1)
    assert "10 trials" in ingot(*tune, "--trials", 10).stdout
    ingot(*tune, "--trials", 4, "--task", 1, "-o", "tuned")
    records = trials(ingot)
    assert len(set(schedules(records))) == len(records) == 14
    assert not [record["error"] for record in records if "error" in record]
    assert len({record["task"] for record in records[10:]}) == 1
    ingot("verify", model, "tuned")

    def report(*options):
        return ingot("compile", model, "-o", "out", "--database", "db.jsonl", *options).stderr

    assert "Found 2 of 2 tasks" in report("--threads", 1)
    assert contents(ingot.folder / "out") == contents(ingot.folder / "tuned")
    assert "2 found, though tuned for --threads 1" in report("--threads", 8)
    arm = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76"
    assert "2 with default schedules: tuned for another target" in report("--target", arm)
    assert "14 trials of 2 tasks" in ingot("inspect", "db.jsonl").stdout
    shown = ingot("inspect", model, "--database", "db.jsonl", "--task", 1, "--threads", 1).stdout
    assert "Fastest trials" in shown
    assert "tile_rows" in shown


def test_compile_replays_a_winner_from_joined_files(ingot):
    ingot("tune", MATMUL, "--database", "a.jsonl", "--threads", 1, "--trials", 1)
    (trial,) = trials(ingot, "a.jsonl")
    winner = {**trial, "event": "winner", "relative": 0.01, "time": trial["time"] + 1000}
    spelled = " ".join(f"{name}={answer}" for name, answer in trial["schedule"].items())

    def compile_with(record):
        joined = json.dumps(record) + "\n" + (ingot.folder / "a.jsonl").read_text() + '{"format":1,'
        (ingot.folder / "db.jsonl").write_text(joined)
        return ingot(
            "compile", MATMUL, "-o", "out", "--database", "db.jsonl", "--threads", 1
        ).stderr

    assert "skipped a torn" in compile_with(winner)
    assert spelled in ingot("inspect", "out").stdout
    (ingot.folder / "a.jsonl").write_text("")
    assert "1 with default schedules: stale" in compile_with({**winner, "version": 0})
    assert spelled not in ingot("inspect", "out").stdout


def test_refusals_come_before_the_first_trial(ingot):
    def refusal(*options, database="db.jsonl"):
        return ingot("tune", MATMUL, "--database", database, *options, status=1).stderr

    assert "there is no task 7" in refusal("--task", 7)
    assert "too few to time 4000 threads" in refusal("--threads", 4000)
    assert "does not start" in refusal("--runner", "false")
    assert "Not a directory" in refusal("-o", MATMUL / "out")
    other = "x86_64" if os.uname().machine == "aarch64" else "aarch64"
    assert "--runner" in refusal("--target", f"llvm -mtriple={other}-linux-gnu")
    assert trials(ingot) == []
    (ingot.folder / "notes.txt").write_text("my notes")
    assert "not a tuning database" in refusal(database="notes.txt")
    assert (ingot.folder / "notes.txt").read_text() == "my notes"


def test_killing_the_tuner_loses_no_trial_and_leaves_no_worker(ingot, start_tuner):
    moments = random.Random(1)
    reported = set()
    for ending in [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM]:
        tuner = start_tuner()
        reported.add(await_trial(tuner))
        time.sleep(moments.uniform(0, 0.4))
        workers = descendants(tuner.pid)
        assert workers
        tuner.send_signal(ending)
        rest = tuner.stderr.read()
        reported |= {line.split("[")[-1][:-1] for line in rest.splitlines() if " trial: " in line}
        assert_all_end(workers)
        if ending != signal.SIGKILL:
            assert tuner.wait() == 1
            assert "the same command resumes" in rest
    saved = [" ".join(f"{k}={v}" for k, v in t["schedule"].items()) for t in trials(ingot)]
    assert reported <= set(saved)
    assert len(set(saved)) == len(saved)


def test_killing_workers_costs_at_most_a_trial_each(ingot, start_tuner):
    moments = random.Random(2)
    tuner = start_tuner("--trials=30")
    for kill in range(4):
        await_trial(tuner)
        await_trial(tuner)
        time.sleep(moments.uniform(0, 0.02))
        # In turn the worker itself, and whatever it has started.
        for victim in descendants(tuner.pid)[kill % 2 :]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
    log = tuner.stderr.read()
    assert tuner.wait() == 0, log
    failures = [trial["error"] for trial in trials(ingot) if "error" in trial]
    assert len(trials(ingot)) >= 30
    assert len(failures) <= 2
    assert all("signal 9" in failure for failure in failures)


def test_a_full_disk_stops_the_run_and_keeps_the_database_whole(ingot, start_tuner):
    # The limit on a file's size also binds the kernels' libraries, so the database starts large.
    size = 1 << 20
    (ingot.folder / "db.jsonl").write_text(" " * (size - 2000))
    tuner = start_tuner(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    log = tuner.stderr.read()
    assert tuner.wait() == 1
    assert "cannot write to db.jsonl: File too large" in log
    summary = ingot("inspect", "db.jsonl")
    assert log.count(" trial: ") > 0
    assert f"{log.count(' trial: ')} trial" in summary.stdout
    assert summary.stderr == ""


def test_two_tuners_share_a_database_and_one_uses_two_runners(ingot, start_tuner):
    runner = f"--runner={BIN}/ingot-worker"
    tuners = [start_tuner("--trials=6"), start_tuner("--trials=6", runner, runner)]
    for tuner in tuners:
        log = tuner.communicate()[1]
        assert tuner.returncode == 0, log
    assert len(trials(ingot)) == 12


@pytest.fixture
def suspended_holder(tmp_path):
    """Starts a process that takes the lock on the cores, and is then suspended. Gives its id."""
    holders = []

    def start(kind):
        script = """
import fcntl, os, signal, sys
lock = open(sys.argv[1])
fcntl.flock(lock, int(sys.argv[2]))
os.kill(os.getpid(), signal.SIGSTOP)
"""
        with contextlib.suppress(FileExistsError):
            (tmp_path / "lock").touch(exist_ok=False)
        holders.append(
            subprocess.Popen([sys.executable, "-c", script, tmp_path / "lock", str(kind)])
        )
        os.waitid(os.P_PID, holders[-1].pid, os.WSTOPPED)
        return holders[-1].pid

    yield start
    for holder in holders:
        holder.kill()
        holder.wait()


# A tuner holds the lock shared while it builds, and its worker alone while it measures.
each_use_of_the_cores = pytest.mark.parametrize(
    "kind", [fcntl.LOCK_SH, fcntl.LOCK_EX], ids=["building", "measuring"]
)
# Far beyond any --time here. It only keeps a test from hanging.
PATIENCE = 90


def assert_names_holder(log, holder):
    assert f"waiting for process {holder} (python" in log
    assert "which is suspended" in log
    assert "INGOT_LOCK_FILE" in log


def test_doctor_names_a_suspended_tuner_and_ends(suspended_holder):
    holder = suspended_holder(fcntl.LOCK_SH)
    doctor = subprocess.run(
        [BIN / "ingot", "doctor"], capture_output=True, text=True, timeout=PATIENCE, check=True
    )
    assert_names_holder(doctor.stderr, holder)
    assert "ok      worker" in doctor.stdout


@each_use_of_the_cores
def test_a_tuner_that_never_gets_the_cores_says_why_and_ends(suspended_holder, start_tuner, kind):
    holder = suspended_holder(kind)
    tuner = start_tuner("--time=2s")
    log = tuner.communicate(timeout=PATIENCE)[1]
    assert tuner.returncode == 1
    assert_names_holder(log, holder)
    assert "the time ran out before the first trial" in log


def test_a_tuner_goes_on_when_the_cores_are_free_again(ingot, suspended_holder, start_tuner):
    holder = suspended_holder(fcntl.LOCK_EX)
    tuner = start_tuner("--trials=1")
    assert_names_holder(next(line for line in tuner.stderr if "waiting" in line), holder)
    os.kill(holder, signal.SIGCONT)
    assert tuner.wait() == 0
    assert len(trials(ingot)) == 1


@pytest.mark.slow
@each_use_of_the_cores
def test_a_tuner_that_loses_the_cores_still_writes_its_model(
    ingot, suspended_holder, start_tuner, kind
):
    tuner = start_tuner("--time=25s", "--output=out")
    await_trial(tuner)
    holder = suspended_holder(kind)
    log = tuner.communicate(timeout=PATIENCE)[1]
    assert tuner.returncode == 0, log
    assert_names_holder(log, holder)
    ingot("verify", MATMUL, "out")


def test_replacing_the_database_by_a_rename_loses_no_trial(ingot, start_tuner):
    tuner = start_tuner("--trials=12")
    await_trial(tuner)
    (ingot.folder / "checked-out").touch()
    (ingot.folder / "checked-out").rename(ingot.folder / "db.jsonl")
    log = tuner.stderr.read()
    assert tuner.wait() == 0, log
    assert len(set(schedules(trials(ingot)))) == len(trials(ingot)) == 12
    assert "db.jsonl was replaced" in log


def test_a_terminal_gets_a_live_table(start_tuner, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    tuner = start_tuner("--trials=4", "--time=1h", stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert tuner.wait() == 0
    assert b" left; " in shown
    assert shown.count(b"GFLOP/s") > 1
    assert b"\x1b[J" in shown


def test_an_arrangement_that_has_won_is_compiled_listed_and_verified(ingot):
    model = ingot.save(
        onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        gated (float[8, 4] x) => (float[8, 16] y)
        <float[4, 16] u = {{{", ".join(map(str, range(64)))}}},
         float[4, 16] v = {{{", ".join(map(str, range(64, 0, -1)))}}}>
        {{ a = MatMul(x, u)  b = MatMul(x, v)  p = Softmax(a)  q = Softmax(b)  y = Add(p, q) }}""")
    )
    options = ["--database=db.jsonl", "--threads=1"]
    assert (
        "With merge_siblings=0" in ingot("tune", model, *options, "--time=1m", "--trials=1").stderr
    )
    (trial,) = (record for record in trials(ingot) if record["template"] == "arrangement")
    database = ingot.folder / "db.jsonl"
    # Whichever was faster here, a database can say either.
    for event, contractions in [("trial", "8x32"), ("winner", "8x16")]:
        database.write_text(json.dumps(trial | {"event": event}, separators=(",", ":")) + "\n")
        assert f"contraction {contractions}" in ingot("inspect", model, *options).stdout
    ingot("compile", model, *options, "-o", "out")
    metadata = json.loads((ingot.folder / "out/deploy_graph.json").read_text())["metadata"]
    assert [key.split(".")[-1] for key in metadata["model"]] == ["merge_siblings"]
    # It would say so if it could not make the same tasks again.
    assert "kernel" not in ingot("verify", model, "out").stderr
