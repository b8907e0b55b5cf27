"""The tuning log, as several runs and the `gamut log` commands use it."""

import json
import re
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import gamut
import pytest

MODEL = "fn main(x: f32[n, 64], w: f32[64, 48]) { dim n = 1:20:200; y = matmul(x, w); return y }"
SMALL_SPACE = "fn main(x: f32[n]) { dim n = 1:100000; y = exp(x); return y }"


@pytest.fixture(autouse=True)
def models(in_own_folder):
    Path("dense.gir").write_text(MODEL)
    Path("exp.gir").write_text(SMALL_SPACE)


def query(sql, log="log.db"):
    with sqlite3.connect(log) as connection:
        return connection.execute(sql).fetchall()


def start_tuner(model, *flags):
    command = ["gamut", "tune", model, "--log", "log.db", *flags]
    # A shell starts background jobs with Ctrl-C ignored, which the tuner would inherit.
    command = ["env", "--default-signal=INT", *command]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def has_searched():
    return (
        Path("log.db").exists()
        and query("PRAGMA user_version") == [(1,)]
        and query("SELECT * FROM trials WHERE stage = 'search'")
    )


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_and_repeats_no_trial(cli, how):
    tuner = start_tuner("dense.gir", "--budget", "10m")
    while not has_searched():
        assert tuner.poll() is None
        time.sleep(0.01)
    seen = query("SELECT * FROM trials")
    tuner.send_signal(how)
    assert tuner.wait() == -how

    cli("tune dense.gir --log log.db --trials 6")
    assert query("PRAGMA integrity_check") == [("ok",)]
    assert query("SELECT * FROM trials")[: len(seen)] == seen
    assert query("SELECT DISTINCT run FROM trials WHERE stage = 'search' ORDER BY run") == [(1,), (2,)]
    # The default runs in every race, as its yardstick.
    assert not query(
        "SELECT * FROM trials WHERE stage = 'baseline' OR knobs NOT IN (SELECT defaults FROM uses) "
        "GROUP BY stage, knobs, sizes HAVING count(*) > 1"
    )
    assert query("SELECT DISTINCT status FROM trials") == [("ok",)]
    assert "1 kernels from the log" in cli("compile dense.gir --log log.db -o m.gamut")


def test_a_small_space_ends_early_and_is_not_searched_again(cli):
    assert "ended early" in cli("tune exp.gir --log log.db --budget 10m")
    before = query("SELECT * FROM trials WHERE stage != 'model'"), query("SELECT * FROM choices")
    assert json.loads(cli("tune exp.gir --log log.db --json"))["kernels"][0]["status"] == "tuned"
    assert (query("SELECT * FROM trials WHERE stage != 'model'"), query("SELECT * FROM choices")) == before


def test_no_budget_still_gives_a_model(cli):
    summary = json.loads(cli("tune dense.gir --log log.db --budget 1ms -o m.gamut --json"))
    assert (summary["trials"], summary["kernels"][0]["status"]) == (0, "out of budget")
    assert "f32[7, 48]" in cli("run m.gamut --at n=7")


def test_two_tuners_share_a_log(cli):
    tuners = [start_tuner(model, "--trials", "2") for model in ("dense.gir", "exp.gir")]
    for tuner in tuners:
        assert tuner.wait() == 0, tuner.stderr.read()
    for model in "dense.gir", "exp.gir":
        assert "1 kernels from the log" in cli(f"compile {model} --log log.db -o m.gamut")


@pytest.mark.parametrize("damage", ["knobs = 'grain=oops'", "knobs = 'grain=3'", "low = 'one'", "low = high + 1"])
def test_a_bad_row_is_skipped_with_a_message(cli, damage):
    cli("tune exp.gir --log log.db --trials 1")
    query(f"UPDATE choices SET {damage}")
    query("UPDATE trials SET seconds = 'fast' WHERE id = 1")
    with pytest.warns(UserWarning, match=r"skipped row \d+ of choices"):
        assert gamut.compile("exp.gir", "m.gamut", log="log.db")["from_log"] == 0
    assert "skipped row 1 of trials" in str(json.loads(cli("tune exp.gir --log log.db --trials 0 --json"))["warnings"])


def test_an_unbounded_value_is_named_with_its_flag(cli):
    Path("m.gir").write_text("fn main(k: i64[1]) { dim k from k[0]; y = iota(size=k); return y }")
    assert "add --value k=MIN:OPT:MAX" in cli("tune m.gir --log log.db")
    assert "no upper bound on k" in cli("log show log.db")
    assert "unbounded" not in cli("tune m.gir --log log.db --value k=1:5:9 --trials 1")


def test_inspect_lists_the_sizes_that_are_timed(cli):
    cli("tune dense.gir --log log.db --trials 0 --at n=77")
    [kernel] = gamut.inspect("dense.gir", at={"n": 77})["kernels"]
    listed = [one["feature"] for one in kernel["representatives"]]
    assert listed == [feature for (feature,) in query("SELECT DISTINCT feature FROM trials ORDER BY 1")]
    assert re.search(r"tuned at n = 1, .*77\*, .*200", cli("inspect dense.gir --at n=77"))


def test_merge_export_and_show(cli):
    cli("tune dense.gir --log a.db --trials 1")
    cli("tune exp.gir --log b.db --trials 1 --threads 1")
    total = sum(len(query("SELECT * FROM trials", log)) for log in ("a.db", "b.db"))
    assert f"added {total} trials" in cli("log merge a.db b.db -o log.db")
    exported = cli("log export log.db")
    assert "added 0 trials" in cli("log merge log.db b.db a.db -o log.db")
    assert cli("log export log.db") == exported

    trials = [row for row in map(json.loads, exported.splitlines()) if row["table"] == "trials"]
    assert len(trials) == total
    assert all(min(row["samples"]) <= row["seconds"] * 1.001 for row in trials)
    assert query("SELECT DISTINCT threads FROM timings WHERE summary = 'exp' AND model = 'exp.gir'") == [(1,)]
    for model, own in ("dense.gir", "a.db"), ("exp.gir --threads 1", "b.db"):
        assert "1 kernels from the log" in cli(f"compile {model} --log log.db -o merged.gamut")
        cli(f"compile {model} --log {own} -o own.gamut")
        assert Path("merged.gamut").read_bytes() == Path("own.gamut").read_bytes()

    dense, exp = json.loads(cli("log show log.db --json"))["models"]
    assert dense["trials"] + exp["trials"] == total
    assert dense["kernels"][0]["typical"]["operations"] > 2 * 20 * 64 * 48 - 1
    assert "--threads 1" in cli("log show log.db")
    assert "not a database" in cli("log merge a.db dense.gir -o new.db", status=1)
    assert not Path("new.db").exists()


def test_the_report_holds_the_summary_as_text(cli):
    name = "<!--<script>.gir"
    Path(name).write_text(SMALL_SPACE)
    cli(f"tune '{name}' --log log.db --trials 1")
    cli("log report log.db")
    page = Path("log.html").read_text()
    assert name not in page
    assert not re.search(r"\b(src|href)=", page)
    data = re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1]
    assert json.loads(data) == json.loads(cli("log show log.db --json"))
    assert "would destroy" in cli("log report log.db -o log.db", status=1)
