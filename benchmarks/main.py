"""Runs benchmark suites, and writes each one's results as JSON and as a plot. Nothing else may run meanwhile."""

import argparse
import json
import platform
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import gamut
import models
import operators
import serving
from paired import THREADS
from results import Result, Settings, plot, print_cases, print_table

SUITES: dict[str, Callable[[Settings], list[Result]]] = {
    "operators": operators.compare_strategies,
    "models": models.compare_peers,
    "budgets": models.compare_budgets,
    "pinning": models.compare_pinning,
    "state": serving.compare_state,
    "padding": serving.compare_padding,
    "callers": serving.compare_callers,
}


def describe_machine() -> dict[str, object]:
    first_core = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first_core.splitlines())}
    return {
        "cpu": {key: cpu[key] for key in ("model name", "cpu family", "model", "cache size", "flags")},
        "threads": THREADS,
        "system": platform.platform(),
        "versions": {"gamut": gamut.__version__}
        | {name: version(name) for name in ("numpy", "onnxruntime", "openvino")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--only", action="append", default=[], metavar="NAME", help="an operator or a model")
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"), help="for results, logs and models")
    parser.add_argument("--budget", type=float, default=60, help="seconds to tune each model for")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := {*options.suites} - SUITES.keys() | {*options.only} - {*operators.OPERATORS, *models.WORKLOADS}:
        parser.error(f"there is no such suite, operator or model: {', '.join(sorted(unknown))}")
    settings = Settings(options.folder, options.only, options.budget, options.seed)
    settings.folder.mkdir(parents=True, exist_ok=True)
    for suite in options.suites or SUITES:
        results = SUITES[suite](settings)
        if not results:
            continue
        record = {"machine": describe_machine(), "settings": asdict(settings), "results": list(map(asdict, results))}
        (settings.folder / f"{suite}.json").write_text(json.dumps(record, indent=1, default=str))
        plot(results, settings.folder / f"{suite}.png")
        print_cases(results)
        print_table(results)


if __name__ == "__main__":
    main()
