"""ONNX's own node tests, from its wheel. They take minutes, so they run only with `pytest -m conformance`.

With NODE_TESTS=2/8 in the environment, only every eighth one runs, starting from number 2.
"""

import copy
import os
import re
import warnings

import gamut
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

pytestmark = pytest.mark.conformance

TYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
REFUSED = "image_decoder|tfidf|optional|(?<!reverse)sequence|dequantize_?packed"
RANDOM = "bernoulli|training_dropout"
# The stored results of these contradict the operators' current text.
OUTDATED = (
    "qk_matmul_(bias|softcap)(?!.*expanded)|maxunpool_export_with_output_shape|qlinearmatmul_.D_int8"
    r"|downsample_scales_\w+_align_corners"
)


# With only the first input symbolic, a branch of these contradicts the others' fixed length of 0.
CONTRADICTORY = "length_0_expanded"


# This counts taps beyond the padding. ONNX Runtime does not, and agrees with gamut.
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def is_in_scope(case):
    model = case.model
    types = {value.type.tensor_type.elem_type for value in [*model.graph.input, *model.graph.output]}
    return (
        not re.search(f"{REFUSED}|{RANDOM}|{OUTDATED}|{CONTRADICTORY}|{DISPUTED}", case.name)
        and types <= {getattr(onnx.TensorProto, name) for name in TYPES.split()}
        and all(node.domain == "" for node in model.graph.node)
        and all(opset.version >= 7 for opset in model.opset_import if opset.domain == "")
    )


def pytest_generate_tests(metafunc):
    cases = []
    # Making them takes ten seconds.
    if metafunc.config.option.markexpr == "conformance":
        with warnings.catch_warnings(action="ignore"):
            cases = sorted(filter(is_in_scope, collect_testcases()), key=lambda case: case.name)
    first, step = map(int, os.environ.get("NODE_TESTS", "0/1").split("/"))
    metafunc.parametrize("case", cases[first::step], ids=[case.name for case in cases[first::step]])


def by_name(values, tensors):
    arrays = (numpy_helper.to_array(t) if isinstance(t, onnx.TensorProto) else np.asarray(t) for t in tensors)
    return dict(zip((value.name for value in values), arrays, strict=True))


def fix_parameters(model, feed):
    """Makes constants of the small inputs. Axes and shapes are constants in real models."""
    for name in list(feed)[1:]:
        if feed[name].ndim <= 1 and feed[name].size <= 16:
            model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
def test_node(build, case, symbolic):
    model, (inputs, outputs) = copy.deepcopy(case.model), case.data_sets[0]
    if symbolic and case.name.startswith("test_constantofshape"):
        pytest.skip("the result's rank would vary")
    feed = by_name(model.graph.input, inputs)
    for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim if symbolic and feed else []):
        dim.dim_param = f"d{axis}"
    try:
        session = build(model)
    except gamut.Error:
        fix_parameters(model, feed)
        session = build(model)

    got = session.run(feed)
    for name, expected in by_name(model.graph.output, outputs).items():
        assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got[name], expected)
            continue
        wide = expected.astype(float)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 2e-6)
        np.testing.assert_allclose(got[name].astype(float), wide, rtol=1e-3, atol=tolerance * scale)
