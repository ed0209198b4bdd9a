"""`pytest benches --data DIRECTORY`: the fixtures of every family's benchmarks."""

import contextlib
import dataclasses
import lzma
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import chart
import fastnlp
import harness
import table

# onnxruntime sends telemetry unless this is set before it is imported. The benchmark processes
# inherit the variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_ROWS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--data", type=Path, help="the directory of corpora; see docs/benchmarks.md")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        item.add_marker(pytest.mark.timeout(0))


@pytest.fixture(scope="session")
def workspace(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    directory = tmp_path_factory.mktemp("benches")
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def data(pytestconfig: pytest.Config, workspace: Path) -> Callable[[str], Path]:
    """Returns the path of a file in the data directory, decompressing it if it has `.xz` added."""
    directory = pytestconfig.getoption("--data") or pytest.exit(
        "name the data directory with --data"
    )

    def find_file(name: str) -> Path:
        compressed, decompressed = directory / f"{name}.xz", workspace / Path(name).name
        if (directory / name).exists():
            return Path(directory / name)
        if not compressed.exists():
            pytest.skip(f"{name} is not in {directory}")
        if not decompressed.exists():
            with lzma.open(compressed) as source, decompressed.open("wb") as target:
                shutil.copyfileobj(source, target)
        return decompressed

    return find_file


@pytest.fixture
def compare_benchmark(benchmark: Any, pytestconfig: pytest.Config) -> Callable[..., None]:
    """Times two implementations in alternating rounds, so that background load slows both."""

    def compare(
        job: str,
        corpus: str,
        implementation: harness.Implementation,
        peer: harness.Implementation,
        *,
        peer_installed: bool,
        target: float | None,
        rounds: int,
    ) -> None:
        with contextlib.ExitStack() as stack:
            runner = stack.enter_context(harness.start_runner(implementation))
            peer_runner = (
                stack.enter_context(harness.start_runner(peer)) if peer_installed else None
            )

            def run_peer_round() -> None:
                if peer_runner:
                    peer_runner.reset_workload()
                    peer_runner.run_round()
                runner.reset_workload()

            benchmark.pedantic(runner.run_round, setup=run_peer_round, rounds=rounds)
            result, peer_result = (
                runner.collect_result(),
                peer_runner.collect_result() if peer_runner else None,
            )
        benchmark.extra_info["fastnlp"] = dataclasses.asdict(result)
        benchmark.extra_info[peer.name] = (
            dataclasses.asdict(peer_result) if peer_result else "missing"
        )
        row = table.format_row(job, corpus, target, result, peer.name, peer_result)
        pytestconfig.stash.setdefault(_ROWS, []).append(row)

    return compare


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if rows := config.stash.get(_ROWS, []):
        from cpuinfo import get_cpu_info

        processor = get_cpu_info().get("brand_raw", platform.machine())
        simd, python = fastnlp.info()["simd"], platform.python_version()
        table.update_page(
            rows,
            f"{os.cpu_count()} cores of an {processor} ({simd}), "
            f"{platform.system()}, Python {python}",
        )
        chart.draw_chart()
        terminalreporter.write_line("\n".join(rows))
