import gamut
import numpy as np
import pytest
from conftest import make_model, rand


@pytest.mark.parametrize(("stored_as", "tied"), [(np.float32, True), (np.float16, True), (np.float32, False)])
def test_embeddings_that_are_also_the_last_layer_are_stored_once(agrees, stored_as, tied):
    table = rand(1003, 24).astype(stored_as)
    last = table.T.copy()
    if not tied:
        last[-1, -1] += 1
    model = make_model(
        "(int64[n] ids) => (h, y) { h = Gather(table, ids)  y = MatMul(h, last) }", table=table, last=last
    )
    agrees(model, [{"ids": np.array([0, 7, 8, 1002, -1, 500])}])
    assert gamut.inspect("model.gamut")["weight_bytes"] // table.nbytes == (1 if tied else 2)


def test_classic_rules_out_winograd(agrees, cli):
    model = make_model(
        """(float[n, 32, h, w] x) => (y) {
            a = Conv<pads=[1, 1, 1, 1]>(x, first, bias)  b = Add(a, x)  c = Relu(b)  y = Conv(c, second) }""",
        first=rand(32, 32, 3, 3),
        bias=rand(32),
        second=rand(20, 32, 3, 3),
    )
    agrees(model, [{"x": rand(2, 32, 17, 30)}, {"x": rand(1, 32, 3, 3)}])

    def winograds(**flags):
        return [kernel["template"] for kernel in gamut.inspect("model.onnx", **flags)["kernels"]].count("winograd")

    assert (winograds(), winograds(classic=True)) == (2, 0)
    assert "winograd" in cli("inspect model.onnx")
    assert "winograd" not in cli("inspect model.onnx --classic")
