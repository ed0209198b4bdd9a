"""The input files of a run, and the paths of their outputs."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .._internal.distributed import split_into_shards
from .._internal.sources import Source
from .._internal.typing import CorpusFormat
from ..bitext import Bitext, split_bitext_into_shards
from ..corpus import COMPRESSION_SUFFIXES, Corpus
from ..messages import Message, Parameter
from .specs import OutputPaths, ShardSpec
from .steps import Field

#: The subdirectory of an output directory that holds the state for resuming.
STATE_DIRECTORY = Path(".fastnlp")
TEMP_DIRECTORY = STATE_DIRECTORY / "temp"
_BITEXT_FIELDS = ("source", "target")


class InputFile(NamedTuple):
    """A corpus of one file, and its path relative to the inputs' common directory."""

    corpus: Corpus
    relative_path: Path

    @property
    def path(self) -> Path:
        """The absolute path."""
        return self.corpus.paths[0]


@dataclass(frozen=True)
class Shard:
    """The unit of work of a run: one file, or two parallel files."""

    index: int
    source: InputFile
    #: A parallel file with the translation of each line.
    target: InputFile | None
    format: CorpusFormat
    output_directory: Path

    @property
    def input_files(self) -> list[InputFile]:
        """The source file, and the target file if there is one."""
        return [self.source, self.target] if self.target else [self.source]

    @property
    def rows_path(self) -> Path:
        """The rows as the scoring pass wrote them."""
        return self.output_directory / STATE_DIRECTORY / f"{self.index}.rows"

    @property
    def ranked_rows_path(self) -> Path:
        """A copy of the rows, to which percentiles and deduplication are applied."""
        return self.rows_path.with_suffix(".ranked")

    @property
    def output_paths(self) -> OutputPaths:
        """The files of records. Rejected records and scores are JSONL, except for Parquet."""
        name = jsonl_name = self.source.relative_path
        if self.format not in ("jsonl", "parquet"):
            compression = name.suffix if name.suffix.lower() in COMPRESSION_SUFFIXES else ""
            jsonl_name = name.with_name(f"{name.name.removesuffix(compression)}.jsonl{compression}")
        directory = self.output_directory
        return OutputPaths(
            kept=directory / "kept" / name,
            rejected=directory / "rejected" / jsonl_name,
            scores=directory / "scores" / jsonl_name if self.format == "lines" else None,
            kept_targets=directory / "kept" / self.target.relative_path if self.target else None,
        )

    def resolve_field(self, field: Field) -> str | int:
        """Returns the name or index in this shard of a step's `field`."""
        if field is not None:
            return field
        if self.format == "lines":
            return "text"
        return self.source.corpus._resolve_field(self.source.path)

    def make_spec(self, fields: Sequence[Field]) -> ShardSpec:
        """Describes the shard to the extension module, for steps that read `fields`."""
        return ShardSpec(
            self.source.path,
            self.target.path if self.target else None,
            {
                "format": self.format,
                "fields": [*map(self.resolve_field, fields)],
                "encoding": self.source.corpus.encoding,
                "target_encoding": self.target.corpus.encoding if self.target else None,
                "replace_invalid": self.source.corpus.errors == "replace",
            },
        )


def _has_header(corpus: Corpus, fields: Sequence[Field]) -> bool:
    """Returns whether the tab-separated cells of the first line name all `fields`."""
    path = corpus.paths[0]
    cells = corpus._read_head(path).lstrip().partition("\n")[0].lower().split("\t")
    names = {corpus._resolve_field(path) if field is None else field for field in fields}
    return names <= {cell.strip('" \r') for cell in cells}


def resolve_shard_format(corpus: Corpus, fields: Sequence[Field]) -> CorpusFormat:
    """Returns the format of a one-file `corpus`, for steps that read `fields`.

    A TSV file without a header is read as lines, as a bitext is.
    """
    path = corpus.paths[0]
    format = corpus._resolve_format(path)
    explicit_fields = [
        field for field in (corpus.field, *fields) if field not in (None, *_BITEXT_FIELDS)
    ]
    if format == "documents":
        raise ValueError("a pipeline reads shards of many records, not a file for each")
    if format == "lines" and (unknown := [field for field in explicit_fields if field != "text"]):
        raise ValueError(
            Message(
                t"{path} is read as lines, whose fields are text, source and target, "
                t"not {unknown[0]!r}; for a table, use {Parameter('format', 'tsv')}"
            )
        )
    if format == "tsv" and not explicit_fields and not _has_header(corpus, fields):
        return "lines"
    return format


def _group_files(source: Source | Bitext) -> list[list[Corpus]]:
    """Returns, for each shard, its file or its two parallel files."""
    if not isinstance(source, Bitext):
        return [[corpus] for corpus in split_into_shards(source)]
    groups = [shard._sides for shard in split_bitext_into_shards(source)]
    formats = {corpus._resolve_format(corpus.paths[0]) for group in groups for corpus in group}
    if source._columns or formats != {"lines"}:
        raise ValueError(
            Message(
                t"a pipeline takes a table or JSONL directly, not in a Bitext; name the two sides "
                t"with the step's {Parameter('source')} and {Parameter('target')}"
            )
        )
    return groups


def plan_shards(
    source: Source | Bitext, output_directory: Path, fields: Sequence[Field]
) -> list[Shard]:
    """Splits `source` into shards, and checks that no output replaces an input or another output.

    `output_directory` must be resolved.
    """
    groups = _group_files(source)
    path_groups = [
        [Path(os.path.normpath(corpus.paths[0])) for corpus in group] for group in groups
    ]
    input_paths = [path for paths in path_groups for path in paths]
    for path in input_paths:
        if path.resolve().is_relative_to(output_directory):
            raise ValueError(
                f"the input {path} is inside the output directory; name another directory"
            )
    if len(set(input_paths)) < len(input_paths):
        raise ValueError(f"{statistics.mode(input_paths)} is among the inputs twice")
    root = os.path.commonpath([path.parent for path in input_paths])
    shards = []
    for index, (corpora, paths) in enumerate(zip(groups, path_groups, strict=True)):
        source_file, *target_files = map(
            InputFile, corpora, (path.relative_to(root) for path in paths), strict=True
        )
        target_file = target_files[0] if target_files else None
        format = resolve_shard_format(source_file.corpus, fields)
        shards.append(Shard(index, source_file, target_file, format, output_directory))
    output_paths = [path for shard in shards for path in shard.output_paths if path]
    if len(set(output_paths)) < len(output_paths):
        raise ValueError(f"two inputs would share {statistics.mode(output_paths)}; rename one")
    return shards
