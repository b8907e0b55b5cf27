import copy
import multiprocessing
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gamut
import numpy as np
import onnx
import pytest
from conftest import make_model, rand

TWO_OUTPUTS = make_model("(float[rows, cols] x) => (float[?, ?] z, bool[?, ?] a) { z = Neg(x)  a = Less(x, z) }")


def test_outputs_come_in_order_and_belong_to_the_caller(build):
    session, x = build(TWO_OUTPUTS, dims={"rows": (1, 2, 8)}), rand(3, 5)
    first = session.run({"x": x})
    session.run({"x": rand(8, 9)})
    assert list(first) == ["z", "a"]
    np.testing.assert_array_equal(first["z"], -x, strict=True)
    np.testing.assert_array_equal(first["a"], x < 0, strict=True)
    assert first["z"].flags.writeable
    assert session.inputs == {"x": ("f32", ("rows", "cols"))}
    assert session.dims["rows"] == (1, 2, 8)
    assert session.dims["cols"][2] is None


def test_an_outputs_memory_is_used_again_only_once_it_is_released(build):
    session, x = build(TWO_OUTPUTS), rand(3000, 3000)
    corner = session.run({"x": x})["z"][:2, :2]
    session.run({"x": x + 1})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    shorter = session.run({"x": x[1:]})["z"]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 1000  # of 11,000 pages
    del session
    np.testing.assert_array_equal(corner, -x[:2, :2])
    np.testing.assert_array_equal(shorter, -x[1:])


def test_any_layout_is_read_by_its_values(build):
    session, x = build(TWO_OUTPUTS), rand(6, 10)
    misaligned = np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for view in x.T, x[::2, 1::3], x[::-1], np.broadcast_to(x[0], (7, 10)), misaligned, x[:0]:
        np.testing.assert_array_equal(session.run({"x": view})["z"], -view)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"x": rand(2, 2), "y": rand(1)}, "no input 'y'; the inputs are: x"),
        ({"x": np.zeros((2, 2))}, "'x' must be f32, not f64"),
        ({"x": rand(2, 2).astype(">f4")}, "'x' must be an array of f32"),
        ({"x": "text"}, "'x' must be an array of f32"),
        ({"x": rand(2)}, "'x' must have 2 axes"),
        ({"x": rand(9, 2)}, "axis 0 of input 'x' is 9, outside the range of 'rows', which is 1 to 8"),
        ([rand(2, 2)], "must be a dict"),
    ],
)
def test_a_bad_call_is_an_error_and_the_next_works(build, feed, message):
    session = build(TWO_OUTPUTS, dims={"rows": "1:8"})
    with pytest.raises(gamut.Error, match=message):
        session.run(feed)
    np.testing.assert_array_equal(session.run({"x": rand(2, 2)})["z"], -rand(2, 2))


def test_bad_options_are_errors(build):
    with pytest.raises(gamut.Error, match=r"missing\.gamut"):
        gamut.load("missing.gamut")
    with pytest.raises(gamut.Error, match="unknown keyword dim;"):
        build(TWO_OUTPUTS, dim={"rows": 3})
    with pytest.raises(gamut.Error, match="wrong form"):
        build(TWO_OUTPUTS, dims=["rows=3"])
    with pytest.raises(gamut.Error, match="--threads = two"):
        build(TWO_OUTPUTS, threads="two")


def test_calls_from_many_threads_and_after_a_fork(build):
    session = build(TWO_OUTPUTS)

    def is_right(rows):
        x = rand(rows, 999)
        return np.array_equal(session.run({"x": x})["z"], -x)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(0 if is_right(500) else 1))
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_running_loads_neither_halide_nor_llvm(build):
    build(TWO_OUTPUTS)
    script = "import gamut; session = gamut.load('model.gamut'); print(open('/proc/self/maps').read())"
    maps = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "model.gamut" in maps
    assert "Halide" not in maps
    assert "LLVM" not in maps


def test_tune_then_compile(build):
    dims = {"rows": (1, 64), "cols": 128}
    build(TWO_OUTPUTS)
    summary = gamut.tune("model.onnx", dims=dims, log="log.db", budget=30)
    assert summary["trials"] > 0
    assert gamut.compile("model.onnx", "model.gamut", dims=dims, log="log.db") == {"from_log": 2, "defaults": 0}
    gamut.check("model.onnx", dims=dims, log="log.db")
    with pytest.warns(UserWarning, match="cols"):
        assert gamut.tune("model.onnx", dims={"rows": 4}, log="log.db")["trials"] == 0


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_inputs_and_the_callers_outputs(build):
    session, x = build(TWO_OUTPUTS), rand(4, 6)
    for view in x, x.T:
        z = np.zeros(view.shape, np.float32)
        results = session.run({"x": Foreign(view)}, out={"z": z})
        assert results["z"] is z
        np.testing.assert_array_equal(z, -view)
        np.testing.assert_array_equal(results["a"], view < 0)
    for out, message in [
        ({"z": x}, "'z' shares memory"),  # so neither was copied
        ({"z": rand(6, 4)}, r"must have the shape \[4, 6\]"),
        ({"z": rand(6, 4).T}, "writable, contiguous"),
        ({"z": np.frombuffer(bytes(96), np.float32).reshape(4, 6)}, "writable, contiguous"),
        ({"z": np.zeros((4, 6))}, "must be f32, not f64"),
        ({"y": x}, "no output 'y'"),
    ]:
        with pytest.raises(gamut.Error, match=message):
            session.run({"x": Foreign(x)}, out=out)


def test_traffic_is_counted_and_tuned_for(build):
    dims = {"rows": "1:500", "cols": "1:9"}
    session = build(TWO_OUTPUTS, dims=dims)
    for rows in [77] * 300 + list(range(1, 301)):
        session.run({"x": rand(rows, 5)})
    with pytest.raises(gamut.Error):
        session.run({"x": rand(501, 5)})
    traffic = session.traffic()
    assert (traffic[0], len(traffic)) == ({"rows": 77, "cols": 5, "weight": 301}, 300)
    sizes = gamut.inspect(TWO_OUTPUTS, dims=dims, at=traffic)["kernels"][0]["representatives"]
    typical = [one for one in sizes if one["weight"] > 1]
    assert 4 <= len(typical) <= 8
    assert max(typical, key=lambda one: one["weight"])["shape"] == {"rows": 77, "cols": 5}


def test_a_model_in_memory_may_carry_ranges():
    model = copy.deepcopy(TWO_OUTPUTS)
    model.metadata_props.add(key="gamut.dim.rows", value="2:9")
    gamut.compile(model.SerializeToString(), "model.gamut", dims={"cols": 3})
    assert gamut.load("model.gamut").dims["rows"][::2] == (2, 9)
    with pytest.raises(gamut.Error, match="limits it to 2 to 9"):
        gamut.inspect(model, dims={"rows": "1:9"})


def test_tuning_shows_progress_and_stops_at_ctrl_c():
    onnx.save(make_model("(float[n, 512] x) => (float[?, ?] y) { y = MatMul(x, w) }", w=rand(512, 512)), "model.onnx")
    code = """import gamut, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
gamut.tune('model.onnx', dims={'n': '1:4096'}, log='log.db', budget=600, progress=True)"""
    python = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert any("trials" in line for line in python.stderr)
    python.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in python.communicate(timeout=60)[1]
    assert gamut.compile("model.onnx", "model.gamut", log="log.db")
