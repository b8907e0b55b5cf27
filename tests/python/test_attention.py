"""ONNX's Attention, and the operators of ONNX Runtime's optimizer, against ONNX Runtime."""

import numpy as np
import pytest
from conftest import make_model, rand

ANGLES = np.outer(np.arange(64), 0.7 ** np.arange(8))
CONSTANTS = {
    "gain": rand(32),
    "bias": rand(33)[1:],
    "qkv": rand(32, 96) / 6,
    "qkv_bias": rand(96),
    "table": rand(40, 32),
    "places": rand(41, 32),
    "kinds": rand(2, 32),
    "cosines": np.cos(ANGLES),
    "sines": np.sin(ANGLES),
}
INPUTS = {
    "x": ("float[b, n, 32]", lambda b, n, p: rand(b, n, 32)),
    "z": ("float[b, n, 32]", lambda b, n, p: rand(b, n, 33)[..., 1:]),
    "shared": ("float[b, n, 16]", lambda b, n, p: rand(b, n, 16)),
    "ids": ("int32[b, n]", lambda b, n, p: np.int32(np.abs(rand(b, n)) * 9)),
    "positions": ("int64[b, n]", lambda b, n, p: np.arange(p, p + n) + np.arange(b)[:, None]),
    "lengths": ("int32[b]", lambda b, n, p: np.int32([n, (n + 1) // 2][:b])),
    "mask": ("int32[b, n]", lambda b, n, p: np.int32(np.arange(n) < np.array([[n], [(n + 1) // 2]])[:b])),
    "scores": ("float[b, 2, n, n]", lambda b, n, p: rand(b, 2, n, n)),
    "past": ("float[2, b, 2, p, 16]", lambda b, n, p: rand(2, b, 2, p, 16)),
    "keys": ("float[b, 2, p, 16]", lambda b, n, p: rand(b, 2, p, 16)),
    "cache": ("float[b, 1, p, 16]", lambda b, n, p: rand(b, 1, p, 16)),
    "ends": ("int32[b]", lambda b, n, p: np.full(b, p + n - 1, np.int32)),
    "total": ("int32", lambda b, n, p: np.array(p + n, np.int32)),
}
GROUPED = "y, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1"


@pytest.mark.parametrize(
    "call",
    [
        "y = Attention<q_num_heads=2, kv_num_heads=1, is_causal=1>(x, shared, shared)",
        "y = Attention<q_num_heads=2, kv_num_heads=2, softcap=2.0>(x, z, z)",
        "y = com.microsoft.BiasGelu(x, bias)",
        "y = com.microsoft.FastGelu(x, bias)",
        "y = com.microsoft.Gelu(x)",
        "y = com.microsoft.QuickGelu<alpha=1.5>(x)",
        "y = com.microsoft.FusedMatMul<transB=1, alpha=0.25>(x, z)",
        "y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, z)",
        "y = SimplifiedLayerNormalization<epsilon=0.001>(x, gain)",
        'y, "", "", sum = com.microsoft.SkipLayerNormalization<epsilon=0.001>(x, z, gain, bias, gain)',
        'y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.001>(x, z, gain, bias)',
        "y, counts = com.microsoft.EmbedLayerNormalization(ids, mask, table, places, kinds, gain, bias, mask)",
        "y = com.microsoft.Attention<num_heads=2>(x, qkv, qkv_bias, lengths)",
        'y = com.microsoft.Attention<num_heads=2, scale=0.1>(x, qkv, qkv_bias, mask, "", scores)',
        'y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, qkv, qkv_bias, "", past)',
        "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, z, x, qkv_bias, mask, scores)",
        'y, k, v = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, z, x, "", "", "", keys, keys)',
        "y = com.microsoft.RotaryEmbedding(x, positions, cosines, sines)",
        "y = com.microsoft.RotaryEmbedding<interleaved=1, num_heads=1, rotary_embedding_dim=16>"
        "(x, positions, cosines, sines)",
        f"{GROUPED}>(x, shared, shared, cache, cache, ends, total)",
        f"{GROUPED}, local_window_size=3, softcap=2.0>(x, shared, shared, cache, cache, ends, total)",
        f"{GROUPED}, do_rotary=1>(x, shared, shared, cache, cache, ends, total, cosines, sines)",
    ],
)
def test_operator(agrees, call):
    results, args = call.split(" = ")[0].split(", "), call[call.index("(") + 1 : -1].split(", ")
    names = [name for name in INPUTS if name in args]
    inputs = ", ".join(f"{INPUTS[name][0]} {name}" for name in names)
    outputs = ", ".join(f"{'int32' if name == 'counts' else 'float'}[] {name}" for name in results if name != '""')
    model = make_model(f"({inputs}) => ({outputs}) {{ {call} }}", 23, **CONSTANTS)
    shapes = [(1, 1, 0), (2, 7, 0), (2, 1, 9), (1, 20, 5)]
    agrees(model, [{name: np.array(INPUTS[name][1](*shape)) for name in names} for shape in shapes])
