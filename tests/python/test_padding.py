import json

import gamut
import numpy as np
import onnx
import pytest
from conftest import assert_close, make_model, rand, reference
from fetch_minilm import fetch_minilm

MASKS = [
    [[1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0, 0]],
    [[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 0, 0], [1, 0, 1, 1, 0, 0, 1]],
    [[0] * 7] * 3,
    np.random.default_rng(0).integers(0, 2, (4, 90)),
    [[1]],
]
RANGES = {"batch": "1:4", "seq": "1:100"}
CONSTANTS = {
    "table": rand(30, 16),
    "places": rand(100, 16),
    "w": rand(16, 16) / 4,
    "kernel": rand(16, 16, 3) / 7,
    "distances": rand(200),
    "heads": [0, 0, 2, 8],
    "merged": [0, 0, 16],
    "flat": [-1, 16],
    "one": 1.0,
    "zero": 0.0,
    "low": -10000.0,
    "lowest": np.finfo(np.float32).min,
    "not_low_enough": -9000.0,
    "i0": 0,
    "i1": 1,
    "i100": 100,
    "axis0": [0],
    "axis1": [1],
    "axis2": [2],
    "axes12": [1, 2],
}
EMBED = """
    shape = Shape(ids)  length = Gather(shape, i1)  steps = Range(i0, length, i1)
    words = Gather(table, ids)  place = Gather(places, steps)  x = Add(words, place)
    real = Cast<to=1>(mask)  real3 = Unsqueeze(real, axis2)  keys4 = Unsqueeze(real, axes12)  gaps = Sub(one, keys4)
    column = Unsqueeze(steps, axis1)  seen = Cast<to=9>(keys4)
"""
MASKINGS = {
    "added": "bias = Mul(gaps, low)  masked = Add(scores, bias)",
    "replaced": "masked = Where(seen, scores, lowest)",
    "causal": """before = LessOrEqual(steps, column)  both = And(before, seen)  bias = Where(both, zero, lowest)
        masked = Add(scores, bias)""",
    "relative": """apart = Sub(steps, column)  index = Add(apart, i100)  near = Gather(distances, index)
        far = Mul(gaps, lowest)  bias = Add(near, far)  masked = Add(scores, bias)""",
}


def attention(masking, source="x"):
    return f"""
        p = MatMul(x, w)  p4 = Reshape(p, heads)  q = Transpose<perm=[0, 2, 1, 3]>(p4)
        s4 = Reshape({source}, heads)  k = Transpose<perm=[0, 2, 3, 1]>(s4)  v = Transpose<perm=[0, 2, 1, 3]>(s4)
        scores = MatMul(q, k)  {masking}  weights = Softmax(masked)
        mixed = MatMul(weights, v)  back = Transpose<perm=[0, 2, 1, 3]>(mixed)  attended = Reshape(back, merged)
    """


LAYER = attention(MASKINGS["added"]) + "sum = Add(attended, x)  h = LayerNormalization(sum, gain)"


def encoder(body, rank=3):
    model = make_model(
        f"(int64[batch, seq] ids, int64[batch, seq] mask) => (float[{', '.join('?' * rank)}] y) {{ {EMBED} {body} }}",
        gain=rand(16),
        **CONSTANTS,
    )
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def check(build, model, masks=MASKS, dims=RANGES, by_position=True):
    session, expected = build(model, dims=dims, ignore_padding="mask"), reference(model.SerializeToString())
    for mask in map(np.array, masks):
        ids = np.random.default_rng(mask.shape).integers(0, 30, mask.shape)
        got, y = session.run({"ids": ids, "mask": mask})["y"], expected({"ids": ids, "mask": mask})["y"]
        used = mask != 0 if by_position else mask.any(axis=1)
        assert got.shape == y.shape
        assert_close({"y": got[used]}, {"y": y[used]})
        assert not by_position or not got[~used].any()
    return session


@pytest.mark.parametrize("masking", MASKINGS)
def test_real_positions_keep_their_values_and_the_rest_are_zero(build, masking):
    check(build, encoder(attention(MASKINGS[masking]) + "y = Add(attended, x)"))


@pytest.mark.parametrize(
    ("dims", "masks"),
    [
        ({}, [*MASKS, np.ones((0, 3), int)]),
        ({"batch": 3, "seq": 7}, MASKS[:3]),
        ({"batch": 1, "seq": "1:9"}, [[[0, 1, 1, 0, 1]], [[0, 0]]]),
        ({"batch": 2, "seq": 16}, [np.arange(32).reshape(2, 16) % 3]),
    ],
)
def test_any_ranges_and_a_layer_on_flattened_rows(build, dims, masks):
    dense = "rows = Reshape(h, flat)  product = Gemm(rows, w, gain)  whole = Shape(h)  y = Reshape(product, whole)"
    check(build, encoder(LAYER + dense), masks, dims)


def test_work_follows_the_real_positions(build):
    session = check(build, encoder(LAYER + "y = MatMul(h, w)"))
    products = [kernel for kernel in gamut.inspect("model.gamut")["kernels"] if kernel["template"] == "matmul"]
    assert {kernel["shape"] for kernel in products} == {"[tokens, 16]"}
    mask = np.array(MASKS[1])
    assert np.isfinite(session.run({"ids": np.where(mask, 5, 999), "mask": mask})["y"]).all()


@pytest.mark.parametrize(
    "pooling",
    [
        "kept = Mul(h, real3)  t = ReduceSum<keepdims=0>(kept, axis1)  n = ReduceSum(real, axis1)  y = Div(t, n)",
        "flags = Cast<to=9>(real3)  kept = Where(flags, h, lowest)  y = ReduceMax<keepdims=0>(kept, axis1)",
        "row = Unsqueeze(real, axis1)  total = MatMul(row, h)  y = Squeeze(total, axis1)",
        "first = Gather<axis=1>(h, i0)  y = MatMul(first, w)",
    ],
)
def test_pooling_gives_the_same_even_from_a_padded_first_position(build, pooling):
    check(build, encoder(LAYER + pooling, rank=2), by_position=False)


def test_a_masked_convolution_and_a_row_of_its_own_for_each_sequence(build):
    body = """kept = Mul(h, real3)  centre = ReduceSum(kept, axis1)  shifted = Sub(h, centre)
        again = Mul(shifted, real3)
        t = Transpose<perm=[0, 2, 1]>(again)  c = Conv<pads=[1, 1]>(t, kernel)  y = Transpose<perm=[0, 2, 1]>(c)"""
    check(build, encoder(LAYER + body))


def test_other_queries_attend_to_packed_keys_and_inputs_may_name_their_dims_apart(build):
    model = make_model(
        f"""(float[b, n, 16] x, float[b2, seq2, 16] memory, bool[b, seq] mask) => (float[?, ?, ?] y) {{
            real = Cast<to=1>(mask)  real3 = Unsqueeze(real, axis2)  tagged = Add(memory, real3)  m = MatMul(tagged, w)
            seen = Unsqueeze(mask, axes12)  {attention(MASKINGS["replaced"], "m")}  y = Identity(attended) }}""",
        **CONSTANTS,
    )
    feed = {"x": rand(3, 7, 16), "memory": rand(3, 7, 16) + 1, "mask": np.array(MASKS[0], bool)}
    assert_close(build(model, ignore_padding="mask").run(feed), reference(model.SerializeToString())(feed))


@pytest.mark.parametrize(
    ("body", "node"),
    [
        (LAYER + "mean = ReduceMean(h, axis1)  y = Sub(h, mean)", "mean"),
        (LAYER + "mean = ReduceMean(h, axis0)  y = Sub(h, mean)", "mean"),
        (LAYER + "y = Softmax<axis=1>(h)", "y"),
        (LAYER + "y = CumSum(h, i1)", "y"),
        (LAYER + "t = Transpose<perm=[0, 2, 1]>(h)  y = Conv<pads=[1, 1]>(t, kernel)", "y"),
        (LAYER + "t = Transpose<perm=[0, 2, 1]>(h)  y = MatMul(h, t)", "y"),
        (LAYER + "kept = Mul(h, real3)  more = Add(kept, h)  y = ReduceSum(more, axis1)", "y"),
        (attention("masked = Identity(scores)") + "y = Relu(attended)", "mixed"),
        (attention("bias = Mul(gaps, not_low_enough)  masked = Add(scores, bias)") + "y = Relu(attended)", "mixed"),
        (attention("bias = Mul(keys4, low)  masked = Add(scores, bias)") + "y = Relu(attended)", "mixed"),
        (
            attention("rows = Transpose<perm=[0, 1, 3, 2]>(seen)  masked = Where(rows, scores, low)")
            + "y = Relu(attended)",
            "mixed",
        ),
    ],
)
def test_the_node_where_padding_reaches_real_positions_is_named(build, body, node):
    with pytest.raises(gamut.Error, match=f"padded positions may reach real ones at node '{node}'"):
        build(encoder(body), dims=RANGES, ignore_padding="mask")


def test_the_commands_take_the_flag(cli):
    onnx.save(encoder(LAYER + "y = MatMul(h, w)"), "model.onnx")
    assert "the inputs are: ids, mask" in cli("inspect model.onnx --ignore-padding attention_mask", 1)
    flags = "model.onnx --dim batch=1:4 --dim seq=1:100 --ignore-padding mask"
    assert "every kernel and the outputs agree" in cli(f"check {flags}")
    summary = json.loads(cli(f"tune {flags} --log log.db --trials 8 --json"))
    assert not summary["unbounded"]
    assert "failed" not in {kernel["status"] for kernel in summary["kernels"]}


def test_minilm():
    path, mask = fetch_minilm(), np.array(MASKS[1])
    gamut.compile(path, "minilm.gamut", ignore_padding="attention_mask")
    feed = {"input_ids": 2000 + mask.cumsum(axis=1), "attention_mask": mask, "token_type_ids": mask * 0}
    expected = {name: array * mask[..., None].astype(np.float32) for name, array in reference(path)(feed).items()}
    assert_close(gamut.load("minilm.gamut").run(feed), expected)
