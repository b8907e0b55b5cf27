"""What a newcomer meets on the command line."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from conftest import make_model, rand

TEXT = make_model(
    """(int64[batch, seq] ids, int64[batch, seq] types, float[total] mask) => (float[?, ?, ?] y, float[?] read) {
        words = Gather(table, ids)  kinds = Gather(one_row, types)  y = Add(words, kinds)
        shape = Shape(ids)  length = Gather(shape, one)  end = Add(length, length)
        steps = Range(zero, end, one)  read = Gather(mask, steps) }""",
    table=rand(9, 4),
    one_row=rand(1, 4),
    zero=0,
    one=1,
)
RANGES = "--dim batch=1:4 --dim seq=1:64 --dim total=2:128"


@pytest.fixture(autouse=True)
def saved(in_own_folder):
    onnx.save(TEXT, "my model.onnx")


def test_every_command_has_an_example_that_parses(cli):
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help"), re.MULTILINE)
    assert len(commands) == 9
    for command in [*commands, "log show", "log export", "log merge", "log report"]:
        example = re.search(r"Example:\n  gamut ([^|>\n]*)", cli(f"{command} --help"))[1]
        assert example.startswith(command)
        assert subprocess.run(["gamut", *shlex.split(example)], capture_output=True).returncode in (0, 1)


@pytest.mark.parametrize(
    ("arguments", "status", "suggestion"),
    [
        ("tnue model.onnx", 2, "tune"),
        ("log shwo x", 2, "show"),
        ("tune model.onnx --log x --bugdet=5", 2, "--budget"),
        ("inspect 'my model.onnx' --dim sqe=5", 1, "seq"),
        ("inspect 'my model.onnx' --ignore-padding masks", 1, "mask"),
        ("opt 'my model.onnx' --passes atention", 1, "attention"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(cli, arguments, status, suggestion):
    assert f"Did you mean '{suggestion}'?" in cli(arguments, status)


def test_the_commands_are_listed_if_none_is_given(cli):
    assert "inspect, tune" in cli("", 2)


def test_a_file_that_cannot_be_written_whole_leaves_nothing():
    onnx.save(
        make_model("(float[n, 1024] x) => (float[?, ?] y) { y = MatMul(x, w) }", w=rand(1024, 1024)), "model.onnx"
    )
    Path("old.gamut").write_text("old")
    before = set(Path().iterdir())
    code = """import gamut._command, os, resource, signal, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
os.execv(gamut._command.program(), "gamut compile model.onnx -o old.gamut".split())"""
    for handler, status in ("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1):  # killed, and told of the error
        assert subprocess.run([sys.executable, "-c", code, handler]).returncode == status
        assert set(Path().iterdir()) == before
        assert Path("old.gamut").read_text() == "old"


def test_colour_is_only_for_a_terminal(cli):
    assert "\x1b" not in cli("inspect missing.onnx", 1)
    for no_color, has_colour in ("", True), ("1", False):
        near, far = pty.openpty()
        subprocess.run(["gamut", "inspect", "missing.onnx"], stderr=far, env=os.environ | {"NO_COLOR": no_color})
        assert (b"\x1b[" in os.read(near, 999)) == has_colour


def test_a_config_file_serves_every_command(cli):
    lines = [
        "# ranges",
        'dim = ["batch=1:4", "seq=1:64"]',
        'at = "batch=2,seq=7"',
        "time = 1ms",
        "[tune]",
        "threads = 7",
    ]
    Path("my ranges.toml").write_bytes("\r\n".join(lines[1:] + lines[:1]).encode("utf-8-sig"))
    report = json.loads(cli("inspect 'my model.onnx' --config 'my ranges.toml' --dim batch=2 --json"))
    assert [dim["max"] for dim in report["functions"][0]["dims"]] == [2, 64, None]
    assert report["threads"] != 7
    cli("compile 'my model.onnx' --config 'my ranges.toml' -o model.gamut")
    assert "batch=2,seq=7" in cli("bench model.gamut --config 'my ranges.toml'")
    Path("typo.toml").write_text('dims = "seq=5"')
    assert "Did you mean 'dim'?" in cli("inspect 'my model.onnx' --config typo.toml", 2)
    assert "missing.toml" in cli("inspect 'my model.onnx' --config missing.toml", 2)


def test_inspect_ends_with_a_command_that_works(cli):
    command = cli("inspect 'my model.onnx'").splitlines()[-1].strip().removeprefix("gamut ")
    assert json.loads(cli(f"{command} --trials 1 --json"))["unbounded"] == []
    assert Path("my model.gamut").exists()
    assert "gamut tune" not in cli(f"inspect 'my model.onnx' {RANGES}")


def test_made_up_inputs_are_valid_and_a_sweep_is_drawn(cli):
    cli(f"check 'my model.onnx' {RANGES}")
    cli(f"compile 'my model.onnx' {RANGES} -o model.gamut")
    assert "f32[120]" in cli("run model.gamut --at seq=60")
    cli("bench model.gamut --sweep seq --at batch=1 --at batch=4 --time 1ms --plot sweep.svg")
    curves = ElementTree.parse("sweep.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [7, 7]


def test_run_takes_onnx_tensors(cli):
    cli("compile 'my model.onnx' -o model.gamut")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array([[3, 8]])), "ids.pb")
    onnx.save_tensor(onnx.helper.make_tensor("", onnx.TensorProto.INT64, [1, 2], [0, 0]), "types.pb")
    np.save("mask.npy", rand(4))
    cli("run model.gamut --input ids=ids.pb --input types=types.pb --input mask=mask.npy -o .")
    np.testing.assert_array_equal(np.load("y.npy"), rand(9, 4)[None, [3, 8]] + rand(1, 4))
    Path("ids.pb").write_text("<html>")
    assert "not an ONNX tensor" in cli("run model.gamut --input ids=ids.pb --input types=x --input mask=x", 1)
