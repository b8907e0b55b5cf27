"""ONNX's own node tests, from its wheel. They take minutes, so they run only with `pytest -m conformance`.

With NODE_TESTS=2/4 in the environment, only every fourth one runs, starting from number 2.
"""

import os
import re
from pathlib import Path

import gamut
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

pytestmark = pytest.mark.conformance

TYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
NOT_TENSOR_ARITHMETIC = "image_decoder|tfidf|optional|(?<!reverse)sequence"
RANDOM = "bernoulli|training_dropout"
# The stored results of these contradict the operators' current text.
OUTDATED = (
    "qk_matmul_(bias|softcap)(?!.*expanded)|maxunpool_export_with_output_shape|qlinearmatmul_.D_int8"
    r"|downsample_scales_\w+_align_corners"
)


def is_in_scope(folder):
    if re.search(f"{NOT_TENSOR_ARITHMETIC}|{RANDOM}|{OUTDATED}", folder.name):
        return False
    model = onnx.load(folder / "model.onnx")
    types = {value.type.tensor_type.elem_type for value in [*model.graph.input, *model.graph.output]}
    return (
        types <= {getattr(onnx.TensorProto, name) for name in TYPES.split()}
        and all(node.domain == "" for node in model.graph.node)
        and all(opset.version >= 7 for opset in model.opset_import if opset.domain == "")
    )


FIRST, STEP = map(int, os.environ.get("NODE_TESTS", "0/1").split("/"))
FOLDERS = sorted(filter(is_in_scope, (Path(onnx.__file__).parent / "backend/test/data/node").iterdir()))[FIRST::STEP]


def stored(folder, kind, values):
    files = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(file)) for value, file in zip(values, files, strict=True)
    }


def fix_parameters(model, feed):
    """Makes constants of the small inputs. Axes and shapes are constants in real models."""
    for name in list(feed)[1:]:
        if feed[name].ndim <= 1 and feed[name].size <= 16:
            model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_node(build, folder, symbolic):
    model = onnx.load(folder / "model.onnx")
    feed = stored(folder, "input", model.graph.input)
    for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim if symbolic and feed else []):
        dim.dim_param = f"d{axis}"
    try:
        session = build(model)
    except gamut.Error:
        fix_parameters(model, feed)
        session = build(model)

    got = session.run(feed)
    for name, expected in stored(folder, "output", model.graph.output).items():
        assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got[name], expected)
            continue
        wide = expected.astype(float)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 2e-6)
        np.testing.assert_allclose(got[name].astype(float), wide, rtol=1e-3, atol=tolerance * scale)
