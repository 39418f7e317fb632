"""Timing rivals in turn, and the rows of the result."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Row:
    HEADER: ClassVar[str] = "| Work | Against | Measured | Result | Target | Met |\n|---|---|---|---|---|---|"

    work: str
    against: str
    measured: str
    value: float
    target: float | None
    unit: str = "×"

    def as_markdown(self) -> str:
        result = f"{self.value:.{2 if self.unit in '×%' else 1}f}{self.unit}"
        goal = " | "
        if self.target is not None:
            goal = f"{self.target:g}{self.unit} | {'yes' if self.value <= self.target else 'no'}"
        return f"| {self.work} | {self.against} | {self.measured} | {result} | {goal} |"


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turn(rounds: int, *rivals: Callable[[], float]) -> list[list[float]]:
    """Each rival's times, after one round that warms the caches. The order rotates, so that none is always first."""
    times: list[list[float]] = [[] for _ in rivals]
    for number in range(rounds + 1):
        for offset in range(len(rivals)):
            index = (number + offset) % len(rivals)
            times[index].append(rivals[index]())
    return [series[1:] for series in times]


def compare(work: str, against: str, ours: list[float], theirs: list[float], target: float | None) -> Row:
    """The median of the rounds' ratios, which a slow spell of the machine moves least."""
    ratio = statistics.median(mine / other for mine, other in zip(ours, theirs, strict=True))
    return Row(work, against, f"{spell(statistics.median(ours))} to {spell(statistics.median(theirs))}", ratio, target)


def spell(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.001 else f"{seconds * 1e6:.0f} µs"
