"""Atomic creation of files and directories whose contents Python writes.

These context managers wrap the core's implementation, `io::StagedOutput`. For contents that are
already in memory, call `_core.write_atomically`.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .. import _core


@contextlib.contextmanager
def _stage_output(path: Path, *, is_directory: bool) -> Iterator[Path]:
    output = _core.StagedOutput(path, is_directory=is_directory)
    try:
        yield output.temp_path
        output.commit()
    finally:
        output.discard()


def create_file_atomically(path: Path) -> contextlib.AbstractContextManager[Path]:
    """Yields the path of an empty temporary file, which replaces `path` if no exception is raised.

    Write into that file; do not replace it.
    """
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise ValueError(f"{path} is not a regular file, which this output needs")
    return _stage_output(path, is_directory=False)


def create_directory_atomically(path: Path) -> contextlib.AbstractContextManager[Path]:
    """Yields an empty temporary directory, which becomes `path` if no exception is raised.

    `path` must be absent or empty. The parent of the yielded directory is temporary too. It can
    hold scratch files, which are deleted on exit.
    """
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists; name a new or empty directory")
    return _stage_output(path, is_directory=True)
