"""The resource limits, progress bar and notices of one long call."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ..messages import Message, Parameter
from .typing import ByteSize, StrPath
from .validation import parse_byte_size, validate_int

if TYPE_CHECKING:
    from tqdm import tqdm

#: With `progress=None`, a call that takes less time than this shows no progress bar.
_PROGRESS_DELAY_SECONDS = 0.5
_MAX_THREADS = 4096


class Notice(UserWarning):
    """A warning that a call skipped or replaced some input, or used a fallback."""


def emit_notice(message: str) -> None:
    """Emits a `Notice` that is attributed to the nearest caller outside this package."""
    stack_level = 1
    frame = inspect.currentframe()
    while frame and (frame.f_globals.get("__package__") or "").partition(".")[0] == "fastnlp":
        stack_level += 1
        frame = frame.f_back
    warnings.warn(Notice(message), stacklevel=stack_level)


def _read_cgroup_memory_limits() -> Iterator[int]:
    """Yields the limits of the process's control groups and their ancestors, in v2 and v1."""
    membership_file = Path("/proc/self/cgroup")
    for line in membership_file.read_text().splitlines() if membership_file.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for directory in (group, *group.parents):
            for file in (
                Path("/sys/fs/cgroup", directory, "memory.max"),
                Path("/sys/fs/cgroup/memory", directory, "memory.limit_in_bytes"),
            ):
                if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                    yield int(limit)


@functools.cache
def get_default_memory() -> int:
    """Returns half of the physical memory or of the lowest cgroup limit, in bytes."""
    if not hasattr(os, "sysconf"):
        return 4 << 30
    physical_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical_memory, *_read_cgroup_memory_limits()]) // 2


class Job:
    """The Python side of a core job. The core reads its limits, and calls `report` and `finish`."""

    def __init__(
        self,
        threads: int | None = None,
        progress: bool | None = None,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
    ) -> None:
        """Validates the options of a long call, which docs/models.md describes."""
        if temp_dir is not None and not Path(temp_dir).is_dir():
            parameter = Parameter("temp_dir", quoted=False)
            raise NotADirectoryError(
                Message(t"{parameter} {os.fspath(temp_dir)!r} is not a directory")
            )
        self.threads = (
            None if threads is None else validate_int("threads", threads, 1, _MAX_THREADS)
        )
        self.memory = get_default_memory() if memory is None else parse_byte_size("memory", memory)
        self.temp_dir = temp_dir
        #: None until the delay has passed, if the caller did not choose.
        self.progress = progress
        self._start_time = time.monotonic()
        self._bar: tqdm[NoReturn] | None = None

    def report(self, stage: str, unit: str, done: int, total: int) -> None:
        """Shows that `done` of `total` units of `stage` are done. `total` is 0 if it is unknown."""
        if self.progress is None:
            if time.monotonic() - self._start_time < _PROGRESS_DELAY_SECONDS:
                return
            self.progress = sys.stderr is not None and sys.stderr.isatty()
        if not self.progress or not stage:
            return
        if self._bar is None or self._bar.desc != stage or done < self._bar.n:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=stage,
                total=total or None,
                initial=done,
                unit=unit if unit == "B" else f" {unit}",
                unit_scale=True,
                leave=False,
            )
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        """Removes the progress bar."""
        self.finish([])

    def finish(self, notices: list[str]) -> None:
        """Removes the progress bar and emits `notices`."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        for notice in notices:
            emit_notice(notice)


class QuietJob(Job):
    """A job that discards its notices, for a pass over input whose errors another pass reports."""

    def finish(self, notices: list[str]) -> None:
        """Removes the progress bar."""
        super().finish([])
