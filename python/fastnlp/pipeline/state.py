"""The output directory of a run, and the digest that decides whether the run can resume there."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from .. import _core
from .shards import STATE_DIRECTORY, TEMP_DIRECTORY, InputFile, Shard
from .steps import Step

#: The attributes of a `Corpus` that affect its records, in the order in which they are hashed.
_CORPUS_ATTRIBUTES = ("paths", "field", "encoding", "errors", "format")


def _describe_input(file: InputFile) -> tuple[dict[str, object], int, int]:
    stat = file.path.stat()
    options = {name: getattr(file.corpus, name) for name in _CORPUS_ATTRIBUTES}
    return options, stat.st_size, stat.st_mtime_ns


def _compute_run_digest(shards: Sequence[Shard], steps: Sequence[Step]) -> str:
    """Hashes the steps, their models, and the options, size and modification time of each input.

    The hashed text must stay the same between versions, or interrupted runs cannot resume.
    """
    identities = [step._compute_identity() for step in steps]
    inputs = [_describe_input(file) for shard in shards for file in shard.input_files]
    return hashlib.sha256(repr([identities, inputs]).encode()).hexdigest()


def prepare_output_directory(
    directory: Path, shards: Sequence[Shard], steps: Sequence[Step]
) -> None:
    """Creates `directory`, or checks that it is empty or belongs to the same run."""
    manifest = {"run": _compute_run_digest(shards, steps)}
    state_directory = directory / STATE_DIRECTORY
    manifest_path = state_directory / "run.json"
    if manifest_path.is_file():
        # A run that failed before it finished a shard has no results to protect.
        has_results = any(path.is_file() and path != manifest_path for path in directory.rglob("*"))
        if has_results and json.loads(manifest_path.read_bytes()) != manifest:
            raise FileExistsError(
                f"{directory} has a run with other inputs, steps or models; name a new directory"
            )
    elif directory.exists() and (
        not directory.is_dir() or set(directory.iterdir()) - {state_directory}
    ):
        raise FileExistsError(f"{directory} exists; name a new or empty directory")
    state_directory.mkdir(parents=True, exist_ok=True)
    _core.write_atomically(manifest_path, json.dumps(manifest).encode())
    for parent in {path.parent for shard in shards for path in shard.output_paths if path}:
        parent.mkdir(parents=True, exist_ok=True)
    # Every subdirectory of the state holds only temporary files of an interrupted run.
    for stale_directory in list(state_directory.glob("*/")):
        shutil.rmtree(stale_directory, ignore_errors=True)
    (directory / TEMP_DIRECTORY).mkdir(exist_ok=True)
