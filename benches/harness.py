"""Timing of fastnlp beside a peer. Each runs in its own process, to isolate its peak memory."""

import contextlib
import importlib.util
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Workload:
    """`run` is timed. `reset` runs before each round, and `quality` once on the last result."""

    run: Callable[[], Any]
    quality: Callable[[Any], str]
    reset: Callable[[], object] = lambda: None
    #: Whether `run` starts child processes, whose peak memory is then reported instead.
    in_children: bool = False


@dataclass(frozen=True)
class Implementation:
    """One side of a comparison.

    `prepare(*arguments)` runs in the benchmark process, so it must be a module-level function.
    """

    name: str
    prepare: Callable[..., Workload]
    arguments: Sequence[object] = ()


@dataclass(frozen=True)
class Result:
    """The median wall time of the rounds, the peak resident size, and the quality as text."""

    seconds: float
    peak_bytes: int
    quality: str


def compare_with_module(
    compare_benchmark: Callable[..., None],
    job: str,
    corpus: str,
    prepare: Callable[..., Workload],
    peer: str,
    arguments: list[Any],
    **options: Any,
) -> None:
    """Compares fastnlp with the Python module `peer`. `prepare` takes either name first."""
    implementations = [
        Implementation(name, prepare, [name, *arguments]) for name in ("fastnlp", peer)
    ]
    peer_installed = bool(importlib.util.find_spec(peer))
    compare_benchmark(job, corpus, *implementations, peer_installed=peer_installed, **options)


def read_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]


def make_command_workload(
    commands: Sequence[Sequence[object]], outputs: Sequence[Path], quality: Callable[[], str]
) -> Workload:
    """Runs `commands`. Before each round, `outputs` are deleted and dirty pages are flushed."""

    def run_commands() -> None:
        for command in commands:
            subprocess.run(list(map(str, command)), check=True, capture_output=True)

    def delete_outputs() -> None:
        for output in outputs:
            output.unlink(missing_ok=True)
        os.sync()

    return Workload(run_commands, lambda _: quality(), delete_outputs, in_children=True)


class _WorkerState:
    """The state of one implementation, inside its process."""

    workload: Workload
    last_result: Any = None

    @classmethod
    def prepare_workload(cls, implementation: Implementation) -> None:
        cls.workload = implementation.prepare(*implementation.arguments)

    @classmethod
    def reset_workload(cls) -> None:
        cls.last_result = None
        cls.workload.reset()

    @classmethod
    def time_workload(cls) -> float:
        start_time = time.perf_counter()
        cls.last_result = cls.workload.run()
        return time.perf_counter() - start_time

    @classmethod
    def measure_memory_and_quality(cls) -> tuple[int, str]:
        scope = resource.RUSAGE_CHILDREN if cls.workload.in_children else resource.RUSAGE_SELF
        peak_bytes = resource.getrusage(scope).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if not cls.workload.in_children and (status := Path("/proc/self/status")).exists():
            # Unlike `ru_maxrss`, this figure does not start from the parent's peak.
            peak_bytes = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
        return peak_bytes, cls.workload.quality(cls.last_result)


class Runner:
    """Controls the process of one implementation."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool = pool
        self._round_seconds: list[float] = []

    def reset_workload(self) -> None:
        self._pool.submit(_WorkerState.reset_workload).result()

    def run_round(self) -> None:
        self._round_seconds.append(self._pool.submit(_WorkerState.time_workload).result())

    def collect_result(self) -> Result:
        peak_bytes, quality = self._pool.submit(_WorkerState.measure_memory_and_quality).result()
        return Result(statistics.median(self._round_seconds), peak_bytes, quality)


@contextlib.contextmanager
def start_runner(implementation: Implementation) -> Iterator[Runner]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_WorkerState.prepare_workload, implementation).result()
        yield Runner(pool)


def run_once(implementation: Implementation) -> Result:
    with start_runner(implementation) as runner:
        runner.reset_workload()
        runner.run_round()
        return runner.collect_result()
