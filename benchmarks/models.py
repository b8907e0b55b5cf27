"""The reference models: beside ONNX Runtime and OpenVINO in f32, and beside themselves after other tunings."""

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gamut
import numpy as np
from paired import THREADS, Feed, Loader, Run, load_gamut, time_in_turn
from results import Result, Settings
from workloads import WORKLOADS as WORKLOADS

ROUNDS = 7


def load_onnxruntime(path: Path, threads: int = THREADS) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    return partial(onnxruntime.InferenceSession(path, settings).run, None)


def load_openvino(path: Path, hint: str = "LATENCY") -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports itself to its makers
    import openvino

    # Left alone, OpenVINO computes an f32 model in bf16 wherever the CPU can.
    settings = {"INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(path, "CPU", settings)
    idle = [model.create_infer_request()]

    def run(feed: Feed) -> object:
        try:
            request = idle.pop()
        except IndexError:  # a request serves one caller at a time
            request = model.create_infer_request()
        outputs = request.infer(feed, share_inputs=True, share_outputs=True)
        idle.append(request)
        return outputs

    return run


def model_file(name: str, settings: Settings) -> Path:
    path = settings.folder / "models" / f"{name}.onnx"
    if not path.exists():
        # In a process of its own, so that PyTorch's threads are gone before anything is timed.
        subprocess.run([sys.executable, Path(__file__).with_name("export.py"), name, path], check=True)
    return path


def build_file(name: str, label: str, settings: Settings, budget: float, seed: int = 0, **more: Any) -> Path:
    """A budget of 0 leaves the model untuned."""
    workload, model, output = WORKLOADS[name], model_file(name, settings), settings.folder / f"{label}.gamut"
    flags = {"dims": workload.dims, "at": workload.at, **more}
    log = settings.fresh_log(f"{name}-{label}") if budget else None
    if log:
        summary = gamut.tune(model, log=log, budget=budget, seed=settings.seed + seed, **flags)
        print(f"{name}, {label}: {summary['trials']} trials in {summary['seconds']:.0f} s", flush=True)
    gamut.compile(model, output, log=log, **flags)
    return output


def build(name: str, label: str, settings: Settings, budget: float, seed: int = 0, **more: Any) -> Loader:
    return partial(load_gamut, build_file(name, label, settings, budget, seed, **more))


def peer_loaders(model: Path) -> dict[str, Loader]:
    return {"ONNX Runtime": partial(load_onnxruntime, model), "OpenVINO": partial(load_openvino, model)}


def time_cases(name: str, loaders: Mapping[str, Loader], settings: Settings) -> dict[str, dict[str, list[float]]]:
    cases = {case: draw(np.random.default_rng(settings.seed)) for case, draw in WORKLOADS[name].cases.items()}
    return time_in_turn(loaders, cases, ROUNDS)


def compare_peers(settings: Settings) -> list[Result]:
    results = []
    for name in settings.chosen(WORKLOADS):
        peers = peer_loaders(model_file(name, settings))
        own = {"gamut": build(name, "tuned", settings, settings.budget), "untuned": build(name, "untuned", settings, 0)}
        for case, seconds in time_cases(name, {**own, **peers}, settings).items():
            faster_peer = min((statistics.median(seconds[peer]), peer) for peer in peers)[1]
            results.append(Result(name, case, seconds, faster_peer))
    return results


def compare_budgets(settings: Settings) -> list[Result]:
    """Two seeds at the usual budget, against a third with ten times as long."""
    results = []
    for name in settings.chosen(WORKLOADS if settings.only else ["minilm", "resnet18"]):
        budgets = {
            "untuned": 0,
            "first seed": settings.budget,
            "second seed": settings.budget,
            "long": 10 * settings.budget,
        }
        loaders = {label: build(name, label, settings, budgets[label], seed) for seed, label in enumerate(budgets)}
        results += [
            Result(name, case, seconds, "long") for case, seconds in time_cases(name, loaders, settings).items()
        ]
    return results


def compare_pinning(settings: Settings) -> list[Result]:
    """Untuned MiniLM for its whole range against a build pinned to 1x128. The same file again shows the noise."""
    if not settings.chosen(["minilm"]):
        return []
    pinned, ranged = settings.folder / "pinned.gamut", build("minilm", "untuned", settings, 0)
    gamut.compile(model_file("minilm", settings), pinned, dims={"batch_size": 1, "sequence_length": 128})
    loaders: dict[str, Loader] = {"pinned": partial(load_gamut, pinned), "ranged": ranged, "ranged again": ranged}
    feeds = WORKLOADS["minilm"].cases["1x128"](np.random.default_rng(settings.seed))
    return [Result("minilm", "1x128", time_in_turn(loaders, {"1x128": feeds}, rounds=61)["1x128"], "pinned")]
