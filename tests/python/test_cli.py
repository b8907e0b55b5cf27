import json
import re
import sqlite3
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import make_model, rand

WEIGHTS = rand(8, 32)
RANGES = "--dim batch=1:1:4 --dim seq=1:16:40"


@pytest.fixture(autouse=True)
def dense(in_own_folder):
    text = "(float[batch, seq, 8] x) => (float[?, ?, 32] y) { h = MatMul(x, w)  y = Relu(h) }"
    onnx.save(make_model(text, w=WEIGHTS), "dense.onnx")


def test_tune_compile_run_and_bench(cli):
    tuned = json.loads(cli(f"tune dense.onnx {RANGES} --log log.db --budget=20s --trials 3 --json -o tuned.gamut"))
    assert [kernel["status"] for kernel in tuned["kernels"]] == ["tuned"]
    assert sqlite3.connect("log.db").execute("SELECT count(*) FROM trials").fetchone() == (tuned["trials"],)
    assert "1 kernels from the log, 0 with defaults" in cli(f"compile dense.onnx {RANGES} --log log.db -o m.gamut")
    assert Path("m.gamut").read_bytes() == Path("tuned.gamut").read_bytes()

    x = rand(3, 7, 8)
    for saved in x, np.asfortranarray(x):
        np.save("x.npy", saved)
        cli("run m.gamut --input x=x.npy -o results")
        np.testing.assert_allclose(np.load("results/y.npy"), np.maximum(x @ WEIGHTS, 0), atol=1e-5)
    assert "f32[1, 37, 32]" in cli("run m.gamut --at seq=37")
    assert "axis 1 of input 'x' is 41, outside the range of 'seq', which is 1 to 40" in cli(
        "run m.gamut --at seq=41", status=1
    )
    assert "--input NAME=FILE.npy" in cli("run m.gamut", status=1)

    results = json.loads(cli("bench m.gamut --sweep seq --at batch=2 --kernels --time 1ms --json"))["results"]
    assert [result["shape"] for result in results] == [{"batch": 2, "seq": n} for n in (1, 2, 4, 8, 16, 32, 40)]
    assert all(0 < result["kernels"][0]["p50_ms"] <= result["p50_ms"] <= result["p99_ms"] for result in results)
    [kernel] = results[-1]["kernels"]
    assert kernel["bytes"] == 4 * (80 * 8 + 8 * 32 + 80 * 32)
    assert 2 * 80 * 8 * 32 <= kernel["operations"] < 3 * 80 * 8 * 32
    assert re.search(r"GFLOP/s +GB/s .* variant\n.* matmul .*vectors=", cli("bench m.gamut --kernels --time 1ms"))


def test_tune_names_an_unbounded_dim(cli):
    summary = cli("tune dense.onnx --dim batch=1:4 --log log.db")
    assert "'seq' is unbounded" in summary
    assert "--dim seq=" in summary
    [(status, reason, seconds)] = sqlite3.connect("log.db").execute("SELECT status, reason, seconds FROM trials")
    assert (status, seconds) == ("unbounded", None)
    assert reason.endswith(" seq")


def test_inspect_shows_ranges_conditions_and_memory(cli):
    flags = f"{RANGES} --require 'batch*seq <= 64' --at seq=9"
    text = cli(f"inspect dense.onnx {flags}")
    for part in "1:16:40", "--dim seq=1:16:40", "batch*seq <= 64", "symbolic, symbolic, static", "matmul", "seq=9":
        assert part in text
    cli(f"compile dense.onnx {flags} -o m.gamut")
    assert cli("inspect m.gamut") == text
    assert json.loads(cli("inspect m.gamut --at seq=3 --json"))["functions"][0]["memory"][-1]["shape"]["seq"] == 3


def test_trtexec_profiles(cli):
    flags = "--profile=0 --minShapes=x:1x1x8 --optShapes=x:1x8x8 --maxShapes=x:1x16x8 --profile=1 --optShapes=x:4x64x8"
    [function] = json.loads(cli(f"inspect dense.onnx {flags} --json"))["functions"]
    assert [(dim["min"], dim["max"]) for dim in function["dims"]] == [(1, 4), (1, 64)]
    assert [row["shape"]["seq"] for row in function["memory"] if row["at"] == "--at"] == [8, 64]


def test_text_ir_stands_in_for_onnx(cli):
    Path("dense.gir").write_text(cli("opt dense.onnx --passes none"))
    assert cli("opt dense.gir --passes none") == Path("dense.gir").read_text()
    assert cli(f"opt dense.gir {RANGES}") == cli(f"opt dense.onnx {RANGES}")
    assert "packed_matmul" in cli("opt dense.gir --passes dead-code,pack-weights")
    assert "fold-constants" in cli("opt dense.gir --passes fold", status=1)
    assert "agrees with the reference evaluator" in cli(f"check dense.gir {RANGES}")


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("missing.onnx", ["missing.onnx", "No such file"]),
        ("half.onnx", ["half.onnx", "truncated"]),
        ("empty.onnx", ["empty.onnx", "not an ONNX model"]),
        ("page.onnx", ["page.onnx", "not an ONNX model"]),
        ("pointer.onnx", ["pointer.onnx", "git lfs pull"]),
        (".", ["not a regular file"]),
        ("strange.onnx", ["Dance (node 'first' and 1 more)", "StringSplit (node 'third')"]),
        ("dense.onnx --dim seq=9:1", ["seq=9:1", "min:opt:max"]),
        ("dense.onnx --dim seq=a:b", ["seq=a:b", "min:opt:max"]),
        ("dense.onnx --dim seq", ["NAME=min:opt:max"]),
        ("dense.onnx --dim length=1:8", ["length", "batch, seq"]),
        ("dense.onnx --require 'seq <'", ["--require", "expected a size"]),
        ("dense.onnx --target sparc", ["sparc", "avx2"]),
        ("dense.onnx --threads -3", ["-3"]),
    ],
)
@pytest.mark.parametrize("command", ["compile", "tune --log log.db"])
def test_bad_input_is_named_and_leaves_nothing(cli, command, arguments, mentions):
    whole = Path("dense.onnx").read_bytes()
    Path("half.onnx").write_bytes(whole[: len(whole) // 2])
    Path("empty.onnx").touch()
    Path("page.onnx").write_text("<html>404</html>")
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 9\n")
    strange = "(float[2, 2] x) => (float y) { [first] a = Dance(x) [second] b = Dance(x) [third] y = StringSplit(a) }"
    onnx.save(make_model(strange), "strange.onnx")
    before = set(Path().iterdir())
    message = cli(f"{command} {arguments} -o out.gamut", status=1)
    assert all(part in message for part in mentions), message
    assert set(Path().iterdir()) == before


def test_an_output_never_replaces_an_input(cli):
    before = Path("dense.onnx").read_bytes()
    assert "would destroy" in cli("compile dense.onnx -o ./dense.onnx", status=1)
    assert "would destroy" in cli("tune dense.onnx --log log.db -o log.db", status=1)
    assert "no/such" in cli("tune dense.onnx --log log.db -o no/such/m.gamut", status=1)
    assert Path("dense.onnx").read_bytes() == before
    assert list(Path().iterdir()) == [Path("dense.onnx")]


def test_wrong_usage(cli):
    for arguments in "", "compile dense.onnx", "tune dense.onnx", "tune dense.onnx --log l --budget soon", "frobnicate":
        assert "--help" in cli(arguments, status=2)
