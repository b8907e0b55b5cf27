"""Single operators under four ways of tuning, at sizes that tuning for the range never measures.

The products have the shapes of DietCode's evaluation (Zheng et al., MLSys 2022): BERT's, for a batch of 16.
"""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import gamut
import numpy as np
import onnx
from results import Result, Settings

SIZES, ROUNDS = 5, 7


@dataclass
class Operator:
    graph: str
    """In ONNX's text syntax, over the dim T."""
    sizes: tuple[int, int, int] = (1, 64, 128)
    weights: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def save(self, path: Path, random: np.random.Generator) -> None:
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> main {self.graph}')
        for name, shape in self.weights.items():
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
            )
        onnx.save(model, path)


def dense(depth: int, columns: int) -> Operator:
    return Operator(f"(float[16, T, {depth}] x) => (y) {{ y = MatMul(x, w) }}", weights={"w": (depth, columns)})


def convolution(channels: int, outputs: int, size: int, groups: int = 1) -> Operator:
    """The image comes and goes with its channels last, as it does within a network."""
    graph = f"""(float[1, T, T, {channels}] x) => (y) {{
        image = Transpose<perm=[0, 3, 1, 2]>(x)
        result = Conv<group={groups}, pads={[size // 2] * 4}>(image, w)
        y = Transpose<perm=[0, 2, 3, 1]>(result) }}"""
    return Operator(graph, (7, 56, 128), {"w": (outputs, channels // groups, size, size)})


OPERATORS = {
    **{f"dense-{k}x{n}": dense(k, n) for k, n in [(768, 2304), (768, 768), (768, 3072), (3072, 768)]},
    "batched-Tx64xT": Operator("""(float[192, T, 64] a, float[192, T, 64] b) => (y) {
        turned = Transpose<perm=[0, 2, 1]>(b)  y = MatMul(a, turned) }"""),
    "batched-TxTx64": Operator("(float[192, T, T] a, float[192, T, 64] b) => (y) { y = MatMul(a, b) }"),
    "conv-3x3": convolution(64, 64, 3),
    "conv-1x1": convolution(128, 256, 1),
    "conv-depthwise": convolution(96, 96, 3, groups=96),
}


def seconds_a_call(path: Path, size: int) -> float:
    """Through the command line, whose calls neither cross Python nor allocate their outputs."""
    command = ["gamut", "bench", str(path), f"--at=T={size}", "--time=0.1s", "--json"]
    return float(json.loads(subprocess.check_output(command))["results"][0]["p50_ms"]) / 1e3


def unmeasured_sizes(log: Path, sizes: tuple[int, int, int], random: np.random.Generator) -> list[int]:
    """One from each of some stretches of the range, which grow geometrically."""
    with closing(sqlite3.connect(log)) as connection:
        texts = connection.execute("SELECT DISTINCT sizes FROM trials").fetchall()
    # Each of these kernels' own sizes is T.
    measured = {int(size) for (text,) in texts for size in re.findall(r"=(\d+)", text)}
    free = np.array(sorted(set(range(sizes[0], sizes[2] + 1)) - measured))
    stretches = np.digitize(free, np.geomspace(free[0], free[-1] + 1, SIZES + 1))
    return [int(random.choice(free[stretches == stretch])) for stretch in np.unique(stretches)]


def build_for_range(name: str, model: Path, settings: Settings) -> dict[str, Path]:
    sizes = OPERATORS[name].sizes
    files = {strategy: settings.folder / f"{strategy}.gamut" for strategy in ("default", "opt only", "range")}
    gamut.compile(model, files["default"], dims={"T": sizes})

    # A range of two sizes keeps the kernels symbolic. Its choices are then stretched over every size.
    log = settings.fresh_log(f"{name}-opt")
    gamut.tune(
        model, dims={"T": (sizes[1], sizes[1], sizes[1] + 1)}, log=log, budget=settings.budget / 6, seed=settings.seed
    )
    with closing(sqlite3.connect(log)) as connection, connection:
        connection.execute("UPDATE OR REPLACE choices SET low = 0, high = 1 << 40")
    gamut.compile(model, files["opt only"], dims={"T": sizes}, log=log)

    log = settings.fresh_log(name)
    gamut.tune(model, dims={"T": sizes}, log=log, budget=settings.budget / 3, seed=settings.seed, output=files["range"])
    return files


def compare_strategies(settings: Settings) -> list[Result]:
    results = []
    for name in settings.chosen(OPERATORS):
        random, model = np.random.default_rng(settings.seed), settings.folder / f"{name}.onnx"
        OPERATORS[name].save(model, random)
        files = build_for_range(name, model, settings) | {"exact": settings.folder / "exact.gamut"}
        for size in unmeasured_sizes(settings.log(name), OPERATORS[name].sizes, random):
            log = settings.fresh_log(f"{name}-exact")
            gamut.tune(
                model, dims={"T": size}, log=log, budget=settings.budget / 6, seed=settings.seed, output=files["exact"]
            )
            seconds: dict[str, list[float]] = {strategy: [] for strategy in files}
            for _ in range(ROUNDS):
                for strategy, path in files.items():
                    seconds[strategy].append(seconds_a_call(path, size))
            results.append(Result(name, f"T={size}", seconds, yardstick="exact"))
            print(name, size, {strategy: round(results[-1].speed(strategy), 2) for strategy in files}, flush=True)
    return results
