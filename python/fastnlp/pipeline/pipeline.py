"""Runs a sequence of steps over the shards of a corpus.

If every verdict depends only on its record, one pass scores and writes each shard. Otherwise a
first pass stores the rows, percentiles and deduplication update their verdicts, and a second pass
writes the records. A shard whose files exist is complete, so an interrupted run can resume.
"""

import enum
import functools
import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._internal.distributed import map_shards
from .._internal.job import Job, emit_notice
from .._internal.sources import Source, read_texts, resolve_texts
from .._internal.typing import StrPath
from ..bitext import Bitext
from ..messages import Message, Parameter
from .duplicates import reject_duplicates
from .parquet import filter_parquet
from .ranking import reject_by_rank
from .report import write_run_report
from .rows import (
    MALFORMED,
    VERDICT_COLUMN,
    Rows,
    RowStore,
    get_label_column,
    get_row_length,
    get_score_column,
    map_rows,
)
from .shards import TEMP_DIRECTORY, Shard, plan_shards
from .specs import CallbackSpec, OutputPaths
from .state import prepare_output_directory
from .steps import Duplicates, Step
from .summary import Summary, summarize_rows


class _Stage(enum.Flag):
    """What one pass over a shard does."""

    SCORE = enum.auto()
    WRITE = enum.auto()


class _CompiledFilter(NamedTuple):
    native: _core.Filter
    #: The core's thread count. It is 1 if a step runs in Python, which starts its own threads.
    threads: int | None


def _is_complete(shard: Shard, stage: _Stage) -> bool:
    record_paths = shard.output_paths if _Stage.WRITE in stage else ()
    return all(path.exists() for path in (*record_paths, shard.rows_path) if path)


class Pipeline:
    """A sequence of steps, each of which scores the records that the earlier steps kept.

    Args:
        steps: The steps, such as `Label` and `Perplexity`, in order. Their names must be unique.

    Attributes:
        steps: The list of steps.

    Raises:
        TypeError: `steps` is empty, or contains something other than a `Step`.
        ValueError: Two steps would add the same field.

    Examples:
        >>> import fastnlp
        >>> from fastnlp.pipeline import Label
        >>> topic = fastnlp.RuleClassifier({"code": ["def", "class"]}, default="prose")
        >>> pipeline = fastnlp.Pipeline([Label(topic, name="topic", keep="prose")])
        >>> pipeline.scores(["a quiet day", "def main"])["reason"].tolist()
        [None, 'topic']
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = list(steps)
        if not self.steps or not all(isinstance(step, Step) for step in self.steps):
            raise TypeError("a pipeline takes a list of steps, such as Label and Perplexity")
        names = [name for step in self.steps for name in (step.name, f"{step.name}_score")]
        if len({*names, "reason", "malformed"}) < len(names) + 2:
            raise ValueError(
                Message(
                    t'each step needs a unique {Parameter("name")} other than "reason" and '
                    t'"malformed", but the names are {[step.name for step in self.steps]}'
                )
            )
        #: The distinct fields that the steps read.
        self._fields = list(dict.fromkeys(field for step in self.steps for field in step.fields))
        self._filters_by_threads: dict[int | None, _CompiledFilter] = {}

    def run(
        self,
        source: Source | Bitext,
        output_directory: StrPath,
        *,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Summary:
        """Filters files into a directory, or resumes the same run there.

        Args:
            source: Files of JSONL, CSV, TSV, Parquet or lines. The lines of a `Bitext` of two
                files are kept or rejected in pairs.
            output_directory: A new or empty directory, or that of an interrupted run. It receives
                `kept/` and `rejected/`, with a file for each input, and then `summary.json` and
                `report.html`.
            executor: Processes each file as a separate task. None works in this process.
            threads: The number of threads, per task if there is an `executor`. None uses all
                available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The numbers of kept, rejected and malformed records.

        Raises:
            FileExistsError: `output_directory` has other files, or a run with other inputs, steps
                or models.
            FormatError: A file is corrupt, or has no readable record.
            ValueError: `source` is not files, or the records already have a step's field.
        """
        job = Job(threads, progress)
        directory = Path(output_directory).resolve()
        shards = plan_shards(source, directory, self._fields)
        prepare_output_directory(directory, shards, self.steps)

        def run_pass(stage: _Stage) -> None:
            pending = [shard for shard in shards if not _is_complete(shard, stage)]
            task_progress = False if executor else progress
            process = functools.partial(self._process_shard, stage, threads, task_progress)
            list(map_shards(executor, process, pending, job) if executor else map(process, pending))

        if any(step._needs_second_pass for step in self.steps):
            run_pass(_Stage.SCORE)
            store = self._rank_records(shards, directory / TEMP_DIRECTORY)
            run_pass(_Stage.WRITE)
        else:
            run_pass(_Stage.SCORE | _Stage.WRITE)
            store = RowStore([shard.rows_path for shard in shards], len(self.steps))
        summary = summarize_rows(store, self.steps)
        if summary.malformed:
            emit_notice(f"malformed records, which are among the rejected: {summary.malformed:,}")
        write_run_report(summary, shards, store, self.steps)
        summary_json = json.dumps(summary.to_dict(), indent=2) + "\n"
        _core.write_atomically(directory / "summary.json", summary_json.encode())
        return summary

    def scores(
        self, texts: Source | None = None, *, threads: int | None = None, **fields: Source
    ) -> dict[str, NDArray[Any]]:
        """Scores texts in memory.

        Args:
            texts: The texts, if the steps read one field. A `str` is one text.
            threads: The number of threads. None uses all available cores.
            **fields: If the steps read several fields, the texts of each by its name, as in
                `scores(source=a, target=b)`.

        Returns:
            An array for each field that the steps add, and "reason": for each record, the name of
            the step that rejected it, or None.

        Raises:
            TypeError: The arguments are not the fields that the steps read.
            ValueError: A step needs the whole corpus, or the fields differ in length.
        """
        if any(step._needs_second_pass for step in self.steps):
            raise ValueError("a percentile or Duplicates needs the whole corpus; use `run`")
        names = ["texts" if field is None else str(field) for field in self._fields]
        if texts is not None:
            fields[names[0] if len(names) == 1 else "texts"] = texts
        if fields.keys() != set(names):
            raise TypeError(f"the steps read {' and '.join(names)}; pass each by that name")
        columns = [read_texts(resolve_texts(fields[name]), Job(progress=False)) for name in names]
        lengths = [*map(len, columns)]
        if len(set(lengths)) > 1:
            raise ValueError(f"{' and '.join(names)} must be equally long, not {lengths}")
        return self._make_columns(self._score_records(list(zip(*columns, strict=True)), threads))

    def __repr__(self) -> str:
        return f"<Pipeline of {', '.join(step.name for step in self.steps)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self.steps,)

    def _get_filter(self, threads: int | None) -> _CompiledFilter:
        if threads not in self._filters_by_threads:
            specs = [step._make_spec(self._fields, threads) for step in self.steps]
            has_callback = any(isinstance(spec.scorer, CallbackSpec) for spec in specs)
            compiled = _CompiledFilter(_core.Filter(specs), 1 if has_callback else threads)
            self._filters_by_threads[threads] = compiled
        return self._filters_by_threads[threads]

    def _score_records(self, records: Sequence[Sequence[str]], threads: int | None) -> Rows:
        compiled = self._get_filter(threads)
        rows = compiled.native.score_records(records, Job(compiled.threads, False))
        return rows.reshape(-1, get_row_length(len(self.steps)))

    def _make_columns(self, rows: Rows) -> dict[str, NDArray[Any]]:
        """Converts `rows` to an array for each new field, and last the "reason"."""
        columns: dict[str, NDArray[Any]] = {}
        for index, step in enumerate(self.steps):
            if step.labels:
                label_indices = np.nan_to_num(rows[:, get_label_column(index)], nan=-1).astype(int)
                columns[step.name] = np.array([*step.labels, None], object)[label_indices]
            score_name = f"{step.name}_score" if step.labels else step.name
            columns[score_name] = rows[:, get_score_column(index)].copy()
        # A verdict indexes this array, and `MALFORMED` selects its last element.
        reasons = np.array([None, *(step.name for step in self.steps), "malformed"], object)
        return columns | {"reason": reasons[rows[:, VERDICT_COLUMN].astype(int)]}

    def _rank_records(self, shards: Sequence[Shard], temp_directory: Path) -> RowStore:
        """Applies percentiles and deduplication to a copy of the rows, so that it can be redone."""
        for shard in shards:
            shutil.copyfile(shard.rows_path, shard.ranked_rows_path)
        store = RowStore([shard.ranked_rows_path for shard in shards], len(self.steps))
        for index, step in enumerate(self.steps):
            if isinstance(step, Duplicates):
                reject_duplicates(store, index, temp_directory)
            elif step._needs_second_pass:
                reject_by_rank(store, step, index)
        return store

    def _process_shard(
        self, stage: _Stage, threads: int | None, progress: bool | None, shard: Shard
    ) -> None:
        """Runs one pass over `shard`. Its files are written atomically, and the rows last."""
        final_paths = shard.output_paths if _Stage.WRITE in stage else OutputPaths()
        stored_rows = None
        if _Stage.SCORE in stage:
            final_paths = final_paths._replace(rows=shard.rows_path)
        else:
            stored_rows = map_rows(shard.ranked_rows_path, len(self.steps))
        with tempfile.TemporaryDirectory(dir=shard.output_directory / TEMP_DIRECTORY) as directory:
            # The suffix selects the compression.
            temp_paths = OutputPaths._make(
                path and Path(directory, f"{name}{path.suffix}")
                for name, path in final_paths._asdict().items()
            )
            first_problem: str | None
            if shard.format == "parquet":
                first_problem = self._process_parquet(shard, stored_rows, temp_paths, threads)
            else:
                compiled = self._get_filter(threads)
                first_problem = compiled.native.run_shard(
                    shard.make_spec(self._fields),
                    None if stored_rows is None else stored_rows.ravel(),
                    temp_paths,
                    Job(compiled.threads, progress),
                )
            if temp_paths.rows and shard.source.corpus.errors != "skip":
                verdicts = map_rows(temp_paths.rows, len(self.steps))[:, VERDICT_COLUMN]
                if len(verdicts) and verdicts.max() == MALFORMED:
                    raise _core.FormatError(
                        Message(
                            t"{first_problem}. No record in the file can be read; to continue "
                            t"anyway, pass {Parameter('errors', 'skip')}"
                        )
                    )
            for temp_path, final_path in zip(temp_paths, final_paths, strict=True):
                if temp_path and final_path:
                    temp_path.replace(final_path)

    def _process_parquet(
        self, shard: Shard, stored_rows: Rows | None, output_paths: OutputPaths, threads: int | None
    ) -> str:
        """Returns the problem to report if every record turns out to be malformed."""
        fields = [*map(shard.resolve_field, self._fields)]
        record_count = 0

        def get_rows(records: list[list[str]]) -> Rows:
            nonlocal record_count
            record_count += len(records)
            if stored_rows is not None:
                return stored_rows[record_count - len(records) : record_count]
            rows = self._score_records(records, threads)
            assert output_paths.rows
            with output_paths.rows.open("ab") as file:
                file.write(rows.tobytes())
            return rows

        filter_parquet(shard.source.path, fields, get_rows, self._make_columns, output_paths)
        return f"{shard.source.path} has no strings in {fields}"
