"""The importer against ONNX Runtime."""

from pathlib import Path

import gamut
import ml_dtypes
import numpy as np
import onnx
import pytest
from conftest import assert_close, make_model, rand, reference
from fetch_minilm import fetch_minilm

CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "last": [-1],
    "back": [-2],
    "start": [-(2**63)],
    "repeats": [2, 1, 2],
    "picks": [[0, -1], [2, 1]],
    "half": 0.5,
    "three": 3.0,
    "gain": rand(6),
    "channels": np.abs(rand(4)),
    "matrix": rand(6, 20),
    "filters": rand(6, 2, 3),
    "scales": [1.0, 1.0, 2.0],
}


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (18, "a = Sigmoid(x)  b = Tanh(x)  c = Erf(x)  d = Sum(a, b, c)  e = Clip(d, half)  y = Pow(e, three)"),
        (9, "a = Clip<min=-1.0, max=0.5>(x)  b = LeakyRelu(a)  c = HardSigmoid(x)  d = Sign(x)  y = Mean(b, c, d)"),
        (
            18,
            "a = Mul(x, three)  i = Cast<to=7>(a)  m = Mod(i, back)  d = Div(i, two)  s = Add(m, d)  y = Cast<to=1>(s)",
        ),
        (18, "a = Greater(x, half)  b = LessOrEqual(x, gain)  c = Xor(a, b)  y = Where(c, x, gain)"),
        (20, 'a = Gelu(x)  y = Gelu<approximate="tanh">(a)'),
        (11, "y = Softmax(x)"),
        (13, "a = Softmax<axis=1>(x)  y = LogSoftmax(a)"),
        (17, "y = LayerNormalization(x, gain, gain)"),
        (23, "y = RMSNormalization(x, gain)"),
        (11, "a = ReduceL2<axes=[1]>(x)  b = ReduceMax<axes=[0, 2], keepdims=0>(a)  y = Add(x, b)"),
        (18, "a = ReduceSum(x, zero)  y = ReduceMean<keepdims=0>(a, last)"),
        (18, "a = MatMul(x, gain)  t = Transpose(a)  y = Gemm<transA=1, alpha=0.5>(t, t, half)"),
        (18, "y = MatMul(x, matrix)"),
        (18, "y = Slice(x, last, start, zero, back)"),
        (9, "y = Slice<starts=[1, -4], ends=[9, -1], axes=[0, 2]>(x)"),
        (18, "a, b = Split<axis=2, num_outputs=2>(x)  n = Neg(b)  y = Concat<axis=-1>(n, a, x)"),
        (18, "a = Tile(x, repeats)  b = Trilu<upper=0>(a, one)  y = Flatten<axis=2>(b)"),
        (18, "a = Unsqueeze(x, last)  b = Gather<axis=1>(a, picks)  y = Squeeze(b, last)"),
        (18, "t = Transpose<perm=[1, 2, 0]>(x)  y = GatherND(t, picks)"),
        (18, "s = Shape(x)  c = ConstantOfShape<value=int64[1] {2}>(s)  y = GatherElements<axis=1>(x, c)"),
        (18, "a = Conv<group=2, strides=[2], pads=[1, 2]>(x, filters, gain)  y = GlobalAveragePool(a)"),
        (18, 'a = MaxPool<kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER">(x)  y = Resize(a, "", scales)'),
        (18, "y = BatchNormalization(x, channels, channels, channels, channels)"),
    ],
)
def test_operators(agrees, opset, body):
    model = make_model(f"(float[n, 4, 6] x) => (float[] y) {{ {body} }}", opset, **CONSTANTS)
    agrees(model, [{"x": rand(n, 4, 6)} for n in (1, 5, 18)])


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (9, 'mode="nearest"'),
        (9, 'mode="linear"'),
        (10, 'mode="nearest"'),
        (10, 'mode="linear"'),
        (11, 'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'),
        (13, 'mode="linear", coordinate_transformation_mode="pytorch_half_pixel"'),
        (18, 'mode="cubic"'),
    ],
)
@pytest.mark.parametrize("scales", [(2, 2), (1.5, 3)])
def test_resize(agrees, opset, attributes, scales):
    call = {9: "Upsample<{}>(x, scales)", 10: "Resize<{}>(x, scales)"}.get(opset, "Resize<{}>(x, roi, scales)")
    text = f"(float[1, 3, h, w] x) => (float[] y) {{ y = {call.format(attributes)} }}"
    model = make_model(text, opset, scales=[1.0, 1.0, *scales], roi=np.zeros(0))
    agrees(model, [{"x": rand(1, 3, h, w)} for h, w in [(1, 2), (7, 19), (20, 33)]])


def test_regions(agrees):
    text = """(float[2, 3, h, w] x, float[r, 5] regions) => (float[] y) {
        y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, regions) }"""
    regions = np.array([[0, 0, 0, 9, 9], [1, 3, 5, 30, 12], [1, 4, 4, 4, 4], [0, 50, 50, 60, 60]], np.float32)
    agrees(make_model(text), [{"x": rand(2, 3, h, 13), "regions": regions[:r]} for h, r in [(6, 4), (11, 2)]])


def test_quantized_products_are_exact(build):
    weights = np.random.default_rng(0).integers(-128, 128, (70, 50), np.int8)
    text = "(uint8[n, 70] x, uint8 zero) => (int32[] y) { y = MatMulInteger(x, weights, zero) }"
    session = build(make_model(text, weights=weights))
    for n in 1, 9, 40:
        x = np.random.default_rng(n).integers(0, 256, (n, 70), np.uint8)
        expected = (x.astype(np.int32) - 3) @ weights.astype(np.int32)
        assert_close(session.run({"x": x, "zero": np.array(3, np.uint8)}), {"y": expected})


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_halves_are_rounded_once(build, name, dtype):
    session = build(make_model(f"({name}[n] x) => ({name}[n] y) {{ a = Mul(x, x)  y = Add(a, x) }}"))
    x = np.append(rand(37), [np.inf, 300, 1e-7]).astype(dtype)
    wide = x.astype(np.float32)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(session.run({"x": x})["y"], (wide * wide + wide).astype(dtype), strict=True)


def test_random_numbers_repeat_only_with_a_seed(build):
    text = """(float[n] x) => (float[] seeded, float[] fresh, float[] other) {
        seeded = RandomNormalLike<seed=3.0, mean=2.0, scale=0.5>(x)
        fresh = RandomUniformLike<low=-1.0, high=3.0>(x)
        other = RandomUniformLike<low=-1.0, high=3.0>(x) }"""
    session = build(make_model(text))
    first, second = (session.run({"x": rand(100_000)}) for _ in range(2))
    np.testing.assert_array_equal(first["seeded"], second["seeded"])
    np.testing.assert_allclose([first["seeded"].mean(), first["seeded"].std()], [2, 0.5], atol=0.01)
    np.testing.assert_allclose(np.quantile(first["fresh"], [0, 0.25, 1]), [-1, 0, 3], atol=0.05)
    for independent in second["fresh"], first["other"]:
        assert abs(np.corrcoef(first["fresh"], independent)[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(string[n] x) => (string[n] y) { y = Identity(x) }", "input 'x'.*STRING"),
        ("(seq(float[2]) x) => (seq(float[2]) y) { y = Identity(x) }", "input 'x'.*sequence"),
        ("(optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }", "input 'x'.*optional"),
        ("(float[n] x) => (float[n] y) { s = SplitToSequence(x)  y = ConcatFromSequence<axis=0>(s) }", "SplitToSeq"),
        ("(float[n] x) => (float[n] y) { [narrow] z = Cast<to=17>(x)  y = Cast<to=1>(z) }", "narrow.*FLOAT8E4M3FN"),
        ("(int4[n] x) => (float[n] y) { y = Cast<to=1>(x) }", "input 'x'.*INT4"),
    ],
)
def test_other_types_are_refused_by_name(build, text, cause):
    with pytest.raises(gamut.Error, match=cause):
        build(make_model(text, 21))


def test_the_page_of_operators_is_current(cli):
    page = Path(__file__).parents[2] / "docs/operators.md"
    assert page.read_text() == cli("operators"), "run `gamut operators > docs/operators.md`"


def test_an_index_out_of_range_names_the_node(build):
    session = build(
        make_model("(int64[k] ids) => (float[k, 4] y) { [lookup] y = Gather(table, ids) }", table=rand(5, 4))
    )
    for bad in 5, -6, 2**32 + 1:
        with pytest.raises(gamut.Error, match=r"node 'lookup'.*size 5"):
            session.run({"ids": np.array([0] * 40 + [bad])})
    np.testing.assert_array_equal(session.run({"ids": np.array([-5, 4])})["y"], rand(5, 4)[[0, 4]])


@pytest.mark.parametrize(
    "body",
    [
        "y = GatherElements(x, ids)",
        "at = Unsqueeze(ids, one)  y = GatherND(x, at)",
        "u = Cast<to=1>(ids)  y = ScatterElements(x, ids, u)",
        'at = Unsqueeze(ids, one)  u = Cast<to=1>(ids)  y = ScatterND<reduction="add">(x, at, u)',
    ],
)
def test_no_index_goes_astray(build, body):
    session = build(make_model(f"(float[n] x, int64[k] ids) => (float[] y) {{ {body} }}", one=[1]))
    for size, bad in (5, 5), (5, -6), (5, -(2**63)), (5, 2**32), (0, 0):
        with pytest.raises(gamut.Error, match="node 'y'"):
            session.run({"x": rand(size), "ids": np.array([0] * 20 + [bad])})


def test_external_data_past_2_gb_behind_links():
    """As in a Hugging Face cache, where each file of a snapshot is a link to a blob."""
    for folder in "blobs", "snapshot":
        Path(folder).mkdir()
    model = make_model("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, projection) }", projection=rand(64, 64))
    with Path("blobs/data").open("wb") as blob:
        blob.seek(offset := 2**32 + 4096)
        length = blob.write(rand(64, 64).tobytes())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "net.onnx_data", offset, length)
    model.graph.initializer[0].ClearField("raw_data")
    Path("blobs/graph").write_bytes(model.SerializeToString())
    Path("snapshot/net.onnx").symlink_to("../blobs/graph")
    Path("snapshot/net.onnx_data").symlink_to("../blobs/data")
    gamut.compile("snapshot/net.onnx", "net.gamut")
    assert_close(gamut.load("net.gamut").run({"x": rand(2, 64)}), {"y": rand(2, 64) @ rand(64, 64)})


def test_external_data_stays_in_the_models_folder():
    Path("net").mkdir()
    model = make_model("(float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, projection) }", projection=rand(64, 64))
    onnx.save(model, "net/net.onnx", save_as_external_data=True, location="weights.bin")
    gamut.compile("net/net.onnx", "net.gamut")
    assert_close(gamut.load("net.gamut").run({"x": rand(2, 64)}), {"y": rand(2, 64) @ rand(64, 64)})

    Path("net/escape.onnx").write_bytes(Path("net/net.onnx").read_bytes().replace(b"weights.bin", b"../ghts.bin"))
    with pytest.raises(gamut.Error, match=r"projection.*outside"):
        gamut.compile("net/escape.onnx", "net.gamut")


@pytest.mark.parametrize("dims", [{}, {"batch_size": (1, 1, 32), "sequence_length": (1, 128, 512)}])
def test_minilm(dims):
    path = fetch_minilm()
    gamut.compile(path, "minilm.gamut", dims=dims)
    templates = [kernel["template"] for kernel in gamut.inspect("minilm.gamut")["kernels"]]
    assert templates.count("attention") == 1
    session, expected, random = gamut.load("minilm.gamut"), reference(path), np.random.default_rng(0)
    assert session.dims["sequence_length"][2] == 512
    for batch in 1, 3:
        for length in 1, 2, 7, 129, 512:
            mask = (np.arange(length) < np.array([length, (length + 1) // 2, 0])[:batch, None]).astype(np.int64)
            ids = random.integers(1000, 20000, (batch, length))
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
            assert_close(session.run(feed), expected(feed))
