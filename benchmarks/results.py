"""What the suites take and give, and how their results are shown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from paired import ratios


@dataclass
class Settings:
    folder: Path
    only: list[str]
    budget: float
    seed: int

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.db"

    def fresh_log(self, name: str) -> Path:
        log = self.log(name)
        log.unlink(missing_ok=True)
        return log


@dataclass
class Result:
    subject: str
    case: str
    seconds: dict[str, list[float]]
    """For each contestant, the time of a call in each round."""
    yardstick: str

    def speed(self, contestant: str) -> float:
        """Relative to the yardstick's."""
        return statistics.median(ratios(self.seconds[self.yardstick], self.seconds[contestant]))


def by_subject(results: Sequence[Result]) -> dict[str, list[Result]]:
    return {first.subject: [one for one in results if one.subject == first.subject] for first in results}


def print_cases(results: Sequence[Result]) -> None:
    for result in results:
        cells = (
            f"{name} {1000 * statistics.median(seconds):.2f} ms ({result.speed(name):.2f})"
            for name, seconds in result.seconds.items()
        )
        print(f"{result.subject}, {result.case}: {', '.join(cells)}")


def print_table(results: Sequence[Result]) -> None:
    contestants = list(results[0].seconds)
    print(f"\n| Speed: geometric mean (worst) | {' | '.join(contestants)} |\n{'|---' * (len(contestants) + 1)}|")
    for subject, own in (by_subject(results) | {"all": list(results)}).items():
        speeds = ([result.speed(name) for result in own] for name in contestants)
        cells = (f"{statistics.geometric_mean(column):.2f} ({min(column):.2f})" for column in speeds)
        print(f"| {subject} | {' | '.join(cells)} |", flush=True)


def plot(results: Sequence[Result], path: Path) -> None:
    subjects = by_subject(results)
    columns = min(len(subjects), 3)
    rows = math.ceil(len(subjects) / columns)
    figure = Figure(figsize=(5 * columns, 3.2 * rows), layout="constrained")
    for place, (subject, own) in enumerate(subjects.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=subject, ylabel="relative speed")
        for name in own[0].seconds:
            axes.plot([result.case for result in own], [result.speed(name) for result in own], "o-", label=name)
        axes.tick_params(axis="x", labelrotation=30)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path)
