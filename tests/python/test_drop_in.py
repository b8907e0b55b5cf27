"""gamut.InferenceSession, beside ONNX Runtime's."""

import subprocess
import sys
from pathlib import Path

import gamut
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import make_model, rand

WEIGHTS = rand(4, 300)


def dense(weights=WEIGHTS):
    model = make_model(
        "(float[batch, n, 4] x, int64[1] k) => (float[batch, ?, 300] y, int64[1] twice)"
        "{ y = MatMul(x, w)  twice = Add(k, k) }",
        w=weights,
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "n"
    model.producer_name, model.doc_string = "tests", "a dense layer"
    onnx.helper.set_model_props(model, {"licence": "none"})
    return model


def script(ort, model):
    """What a service might do, and all that it sees."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 2)
    options.add_free_dimension_override_by_name("absent", 7)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    x, meta = rand(2, 3, 4), session.get_modelmeta()
    arrays = session.run(None, {"x": x, "k": [5]}) + session.run(["twice"], {"x": x[:, ::2], "k": np.array([6])})

    binding, y = session.io_binding(), np.zeros((2, 3, 300), np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("k", ort.OrtValue.ortvalue_from_numpy(np.array([7])))
    binding.bind_output("twice")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    arrays += [y, *binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy().copy()]
    facts = [(one.name, one.type, one.shape) for one in session.get_inputs() + session.get_outputs()]
    fields = "producer_name", "graph_name", "domain", "description", "version", "custom_metadata_map"
    return arrays, [*facts, *(getattr(meta, name) for name in fields), session.get_providers()]


@pytest.mark.parametrize("model", ["model.onnx", dense().SerializeToString()], ids=["path", "bytes"])
def test_a_script_sees_the_same(model):
    onnx.save(dense(), "model.onnx")
    (arrays, facts), (their_arrays, their_facts) = script(gamut, model), script(onnxruntime, model)
    assert facts == their_facts
    for own, theirs in zip(arrays, their_arrays, strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-5, strict=True)


def test_the_cache_follows_content_options_and_log():
    def compiled_after(**options):
        [y] = gamut.InferenceSession("model.onnx", **options).run(["y"], {"x": x, "k": [1]})
        np.testing.assert_allclose(y, x @ weights, atol=1e-5)
        return {path: path.stat().st_mtime_ns for path in Path("cache").glob("*.gamut")}

    x, weights, dims = rand(1, 2, 4), WEIGHTS, {"batch": 1, "n": "1:8"}
    onnx.save(dense(), "model.onnx", save_as_external_data=True, location="weights")
    first = compiled_after()
    assert compiled_after() == first
    [path] = first
    path.write_bytes(path.read_bytes()[:100])
    assert compiled_after().keys() == first.keys()

    weights = -WEIGHTS
    Path("weights").write_bytes(weights.tobytes())
    assert len(compiled_after()) == 2
    assert len(compiled_after(dims=dims)) == 3
    for count in 4, 5:
        gamut.tune("model.onnx", dims=dims, log="log.db", trials=1)
        assert len(compiled_after(dims=dims, log="log.db")) == count


def test_a_model_that_is_replaced_while_it_compiles_does_not_spoil_the_cache(monkeypatch):
    def replace_and_compile(*args, **flags):
        onnx.save(dense(-WEIGHTS), "model.onnx")
        gamut.compile(*args, **flags)

    onnx.save(dense(), "model.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(gamut._build, "compile", replace_and_compile)
        gamut.InferenceSession("model.onnx")
    onnx.save(dense(), "model.onnx")
    [y] = gamut.InferenceSession("model.onnx").run(["y"], {"x": (x := rand(1, 2, 4)), "k": [1]})
    np.testing.assert_allclose(y, x @ WEIGHTS, atol=1e-5)


def test_of_workers_that_start_at_once_only_one_compiles():
    onnx.save(dense(), "model.onnx")
    code = """import gamut
compile = gamut._build.compile
gamut._build.compile = lambda *args, **flags: print("compiling") or compile(*args, **flags)
print(gamut.InferenceSession("model.onnx").run(["twice"], {"x": [[[1, 2, 3, 4]]], "k": [4]})[0][0])"""
    workers = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert sorted(worker.communicate()[0] for worker in workers) == ["8\n"] * 3 + ["compiling\n8\n"]


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(gamut.Error, match=r"cannot read missing\.onnx"):
        gamut.InferenceSession("missing.onnx")
    with pytest.raises(gamut.Error, match=r"^the model is not an ONNX model"):
        gamut.InferenceSession(b"<html>")
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = gamut.InferenceSession(dense(), providers=["CUDAExecutionProvider"])
    with pytest.raises(gamut.Error, match="no output 'z'; the outputs are: y, twice"):
        session.run(["z"], {})
    monkeypatch.setenv("GAMUT_CACHE", "/proc/gamut")
    with pytest.raises(gamut.Error, match="GAMUT_CACHE"):
        gamut.InferenceSession(dense())
