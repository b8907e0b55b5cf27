"""Branches, loops, recurrences and sizes that depend on data, against ONNX Runtime."""

import json
from pathlib import Path

import gamut
import numpy as np
import onnx
import pytest
from conftest import assert_close, make_model, rand, reference

CONSTANTS = {"zero": 0.0, "limit": 40.0, "first": [0], "three": 3, "yes": True, "w": rand(4, 4)}
GRAPHS = {
    "branches of two shapes": """
        top = ReduceMax<keepdims=0>(x)  sum = ReduceSum<keepdims=0>(x)  up = Greater(sum, top)
        y = If<then_branch = t() => (float[] a) { a = MatMul(x, w) },
               else_branch = e() => (float[] b) { b = Concat<axis=0>(x, x) }>(up)""",
    "a loop that grows until it stops": """
        y, sums = Loop<body = b(int64 i, bool go, float[?, 4] seen) => (bool more, float[?, 4] next, float sum) {
            size = Abs(seen)  next = Concat<axis=0>(size, x)
            sum = ReduceSum<keepdims=0>(size)  more = Less(sum, limit) }>("", yes, x)""",
    "nested loops": """
        y = Loop<body = b(int64 i, bool go, float[?, 4] h) => (bool more, float[?, 4] next) {
            more = Identity(go)
            next = Loop<body = c(int64 j, bool on, float[?, 4] g) => (bool still, float[?, 4] out) {
                still = Identity(on)  p = MatMul(g, w)  out = Tanh(p) }>(i, yes, h) }>(three, yes, x)""",
    "a scan": """
        start = ReduceSum<keepdims=0>(x, first)
        end, y = Scan<num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
                      body = b(float[4] h, float[4] row) => (float[4] next, float[4] out) {
            p = MatMul(h, w)  t = Tanh(p)  next = Add(t, row)  out = Neg(next) }>(start, x)""",
    "a selection": """
        sums = ReduceSum<keepdims=0>(x, second)  kept = Greater(sums, zero)  at = NonZero(kept)
        rows = Gather(x, at)  p = MatMul(rows, w)  y = Softmax(p)""",
}


def model_of(name):
    return make_model(f"(float[n, 4] x) => (float[] y) {{ {GRAPHS[name]} }}", second=[1], **CONSTANTS)


FEEDS = [{"x": sign * np.abs(rand(n, 4)) + shift} for n in (1, 6, 19) for sign, shift in [(1, 0), (-1, 0), (-1, 0.8)]]


@pytest.mark.parametrize("name", GRAPHS)
def test_control_flow(agrees, name):
    agrees(model_of(name), FEEDS)


@pytest.mark.parametrize("name", GRAPHS)
def test_it_survives_as_text(cli, name):
    onnx.save(model_of(name), "model.onnx")
    Path("model.gir").write_text(cli("opt model.onnx --passes none"))
    # Reading drops the conditions that a computed dim's printed range implies.
    Path("again.gir").write_text(cli("opt model.gir --passes none"))
    assert cli("opt again.gir --passes none") == Path("again.gir").read_text()
    assert "the outputs agree" in cli("check model.gir --dim n=1:5:9")


def test_a_computed_dim_can_be_bounded_and_tuned(cli):
    onnx.save(model_of("a selection"), "model.onnx")
    [found] = [dim for dim in gamut.inspect("model.onnx")["functions"][0]["dims"] if dim["kind"] == "data-dependent"]
    assert found["name"] == "at"
    summary = gamut.tune("model.onnx", dims={"n": (1, 64), "at": (0, 4, 8)}, log="log.db", trials=2, output="m.gamut")
    assert not any(kernel["unbounded"] or kernel["status"] == "failed" for kernel in summary["kernels"])

    session, x = gamut.load("m.gamut"), np.ones((9, 4), np.float32)
    with pytest.raises(gamut.Error, match="'at' must be 0 to 8"):
        session.run({"x": x})
    assert_close(session.run({"x": x[:8]}), reference("model.onnx")({"x": x[:8]}))
    np.save("x.npy", x[:8])
    assert json.loads(cli("bench m.gamut --input x=x.npy --time 1ms --json"))["results"][0]["shape"] == {"n": 8}


def test_local_functions(agrees):
    text = """(float[n, 4] x) => (float[] y) { a = local.Twice<slope=0.5>(x)  y = local.Twice(a) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice<slope: float = 0.1>(p) => (r) { q = local.Once<alpha: float = @slope>(p)  r = local.Once<alpha=2.0>(q) }
        <domain: "local", opset_import: ["": 18]>
        Once<alpha>(p) => (q) { q = LeakyRelu<alpha: float = @alpha>(p) }"""
    agrees(make_model(text), [{"x": rand(7, 4)}])


@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [
        ("LSTM", 4, 'direction="bidirectional"'),
        ("LSTM", 4, 'direction="reverse", clip=0.7, input_forget=1'),
        ("GRU", 3, 'direction="bidirectional", linear_before_reset=1'),
        ("GRU", 3, 'activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.1], activation_beta=[0.4]'),
        ("RNN", 1, 'direction="reverse", activations=["Relu"]'),
    ],
)
def test_recurrences(agrees, operator, gates, attributes):
    size, ways = 20, 2 if "bidirectional" in attributes else 1
    text = f"""(float[t, n, 5] x, int32[n] lengths, float[{ways}, n, {size}] h) => (float[] y, float[] last) {{
        y, last = {operator}<hidden_size={size}, {attributes}>(x, w, r, b, lengths, h) }}"""
    rows = gates * size
    model = make_model(text, w=rand(ways, rows, 5), r=rand(ways, rows, size) / 8, b=rand(ways, 2 * rows))
    feeds = [
        {"x": rand(max(lengths), len(lengths), 5), "lengths": np.int32(lengths), "h": rand(ways, len(lengths), size)}
        for lengths in ([1], [7, 2, 5])
    ]
    agrees(model, feeds)
