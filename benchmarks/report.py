"""Time treelearn and its peers side by side, and format the results as rows of one table.

A peer is whatever treelearn is compared with, which is usually another library.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# Quick calls are repeated for this long, to steady their medians.
MIN_SECONDS = 2.0
MIN_RUNS = 3
_LINE = "{:<34}{:>8}{:>12}{:>12} {:<13}{:>7}{:>8}{:>12}{:>12}"


def time_calls(
    calls: Mapping[str, Callable[[], object]],
    min_runs: int | None = None,
    min_seconds: float | None = None,
) -> dict[str, float]:
    """Run the calls in turn, several times, and return the median seconds of each."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline, n_runs = time.perf_counter() + (min_seconds or MIN_SECONDS), 0
    while n_runs < (min_runs or MIN_RUNS) or time.perf_counter() < deadline:
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
        n_runs += 1
    return {name: statistics.median(seconds) for name, seconds in times.items()}


@dataclass(frozen=True)
class Row:
    """A comparison of treelearn with the best of its peers. Lower figures and losses are better."""

    job: str
    n_threads: int
    #: This maps "treelearn" and each peer to its time or its memory, in `unit`.
    figures: Mapping[str, float]
    #: We aim for at least this ratio of the peer's figure to ours.
    target: float | None = None
    losses: Mapping[str, float] | None = None
    unit: str = "s"

    @property
    def peer(self) -> str:
        return min(self.figures.keys() - {"treelearn"}, key=self.figures.__getitem__)

    @property
    def ratio(self) -> float:
        return self.figures[self.peer] / self.figures["treelearn"]

    def __str__(self) -> str:
        pair = "treelearn", self.peer
        return _LINE.format(
            self.job,
            self.n_threads,
            *(f"{self.figures[name]:.3g} {self.unit}" for name in pair),
            self.peer,
            f"{self.ratio:.1f}x",
            f"{self.target:g}x" if self.target else "",
            *(f"{self.losses[name]:.5g}" if self.losses else "" for name in pair),
        ).rstrip()


HEADER = _LINE.format(
    "job", "threads", "treelearn", "peer", "", "ratio", "target", "our loss", "peer loss"
)
