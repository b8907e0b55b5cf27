"""Times engines side by side.

Each engine has a process of its own, which is stopped while another is timed so that its spinning threads cannot take
the cores. Rounds alternate between the engines, and a ratio is the median over the rounds, which cancels slow drift.
"""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import gamut
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[Feed], object]
Loader = Callable[[], Run]
Figure = TypeVar("Figure")

THREADS = len(os.sched_getaffinity(0))


def load_gamut(path: Path) -> Run:
    return gamut.load(path, threads=THREADS).run


def seconds_a_call(run: Run, feeds: Sequence[Feed]) -> float:
    run(feeds[0])
    times: list[float] = []
    end = time.perf_counter() + 0.1
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        for feed in feeds:
            run(feed)
        times.append((time.perf_counter() - start) / len(feeds))
    return statistics.median(times)


def _serve(pipe: Connection, load: Loader) -> None:
    run = load()
    while True:
        measure, feeds = pipe.recv()
        pipe.send(measure(run, feeds))


class Engine:
    def __init__(self, load: Loader) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, load), daemon=True)
        self.process.start()
        far_end.close()

    def measure(self, method: Callable[[Run, Sequence[Feed]], Figure], feeds: Sequence[Feed]) -> Figure:
        assert self.process.pid is not None
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send((method, feeds))
        figure: Figure = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return figure


@contextmanager
def started(loaders: Mapping[str, Loader], first: Feed) -> Iterator[dict[str, Engine]]:
    """Engines that have each made a first call."""
    engines = {name: Engine(load) for name, load in loaders.items()}
    try:
        for engine in engines.values():
            engine.measure(seconds_a_call, [first])
        yield engines
    finally:
        for engine in engines.values():
            engine.process.kill()


def time_in_turn(
    loaders: Mapping[str, Loader], cases: Mapping[str, Sequence[Feed]], rounds: int
) -> dict[str, dict[str, list[float]]]:
    """For each case and engine, the seconds a call in each round."""
    times: dict[str, dict[str, list[float]]] = {case: {name: [] for name in loaders} for case in cases}
    with started(loaders, next(iter(cases.values()))[0]) as engines:
        for case, feeds in cases.items():
            for _ in range(rounds):
                for name, engine in engines.items():
                    times[case][name].append(engine.measure(seconds_a_call, feeds))
    return times


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]
