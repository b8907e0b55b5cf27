import shlex
import subprocess

import gamut
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest


def make_model(text, opset=18, **constants):
    """A model from ONNX's text syntax. Each keyword is an initializer: floats as float32, ints as int64."""
    domains = "".join(f', "{domain}": 1' for domain in ("com.microsoft", "local") if f"{domain}." in text)
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]> main {text}')
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def rand(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def reference(model):
    """ONNX Runtime's outputs for a feed, by name."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, settings)
    return lambda feed: dict(
        zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True)
    )


def assert_close(got, expected):
    assert list(got) == list(expected)
    for name, array in expected.items():
        scale = np.abs(array[np.isfinite(array)].astype(float)).max(initial=0.01)
        tolerance = 1e-4 * scale if array.dtype.kind == "f" else 0
        np.testing.assert_allclose(got[name], array, rtol=0, atol=tolerance, err_msg=name, strict=True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAMUT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def build():
    """Saves a model as model.onnx, compiles it and loads it."""

    def build(model, **flags):
        onnx.save(model, "model.onnx")
        gamut.compile("model.onnx", "model.gamut", **flags)
        return gamut.load("model.gamut")

    return build


@pytest.fixture
def agrees(build):
    """Checks a model against ONNX Runtime on each feed."""

    def agrees(model, feeds, **flags):
        session, expected = build(model, **flags), reference(model.SerializeToString())
        for feed in feeds:
            assert_close(session.run(feed), expected(feed))

    return agrees


@pytest.fixture
def cli():
    """Runs the command, checks its exit status, and gives stdout, or stderr if it should fail."""

    def cli(arguments, status=0):
        done = subprocess.run(["gamut", *shlex.split(arguments)], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert status == 0 or "\nerror: " in "\n" + done.stderr
        return done.stderr if status else done.stdout

    return cli
