"""The inference methods of every encoder."""

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, overload

import numpy as np

from .... import _core
from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.atomic_write import create_file_atomically
from ...._internal.job import Job
from ...._internal.sources import Source, Texts, resolve_corpus, resolve_texts
from ...._internal.specs import SourceSpec
from ...._internal.typing import StrPath
from ....model import Model
from ....ragged import Ragged
from ...autograd import Tape, Weights, Worker, process_in_batches
from ..base import NeuralModel, read_network, read_weights
from .inputs import EncoderInputs, Record, select_outputs
from .network import EncoderNetwork, HeadType

#: Returns one row for each window at the given indices.
type WindowFunction = Callable[[Tape, Weights, EncoderInputs, Int64Array], FloatArray]
#: Returns one row for each of the given token rows of those windows.
type TokenFunction = Callable[[Tape, Weights, EncoderInputs, Int64Array, Int64Array], FloatArray]


class FinetuningDefaults(NamedTuple):
    """The defaults of `finetune` for one family of encoders."""

    #: Whether `freeze="auto"` freezes every layer, rather than none.
    freezes_all_layers: bool
    min_epochs: int
    #: Up to 10 epochs process about this many examples.
    target_example_count: int
    #: Receives `dim`, and whether every layer is frozen.
    get_learning_rate: Callable[[int, bool], float]
    dropout: float


class EncoderBase(NeuralModel):
    """An encoder without `finetune`, so that the heads that it creates can derive from this."""

    _network_class: ClassVar[type[EncoderNetwork]]
    #: The class of the nested model that converts text to ids.
    _text_model_class: ClassVar[type[Model]]
    #: The class in this family for each type of head.
    _classes_by_head: ClassVar[dict[HeadType | None, type[Any]]]
    _finetuning_defaults: ClassVar[FinetuningDefaults]
    #: Overrides the metadata of a trained model, if it runs differently from how it was trained.
    _inference_metadata: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        text_model: Any,
        network: EncoderNetwork,
        weights: Mapping[str, FloatArray],
        metadata: dict[str, Any],
    ) -> None:
        NeuralModel.__init__(self, weights, metadata)
        self._text_model = text_model
        self._network = network

    @property
    def dim(self) -> int:
        """The size of the vectors from `embed` and `token_vectors`."""
        return self._network.output_size

    def embed(
        self,
        text: Source,
        *,
        truncate: bool | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> FloatArray:
        """Computes one vector per text. A long text gets the mean of its windows' vectors.

        Args:
            text: One text, or a source of texts.
            truncate: Whether to read only the first window of a long text. None uses the value
                that the model was loaded or fine-tuned with.
            threads: The number of threads, or None for one per core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            An array of shape (dim,) for one text, or (records, dim) for a source. A record that was
            skipped as invalid is a row of NaN.
        """
        batches = self._iter_embeddings(resolve_texts(text), truncate, Job(threads, progress))
        embeddings: FloatArray = np.concatenate([np.empty((0, self.dim), np.float32), *batches])
        return embeddings[0 if isinstance(text, str) else ...]

    def embed_to(
        self,
        source: Source,
        path: StrPath,
        *,
        truncate: bool | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes the result of `embed` to a .npy file, atomically and in constant memory.

        Args:
            source: The corpus. A `str` is a path.
            path: The file to write.
            truncate: As in `embed`.
            threads: The number of threads, or None for one per core.
            progress: Whether to show a progress bar. None shows one on a terminal.
        """
        with create_file_atomically(Path(path)) as temp_path, temp_path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False}
            row_count = 0
            # NumPy pads the header, so that it can be rewritten with a larger row count.
            np.lib.format.write_array_header_1_0(file, header | {"shape": (row_count, self.dim)})
            job = Job(threads, progress)
            for embeddings in self._iter_embeddings(resolve_corpus(source), truncate, job):
                file.write(embeddings.data)
                row_count += len(embeddings)
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (row_count, self.dim)})

    @overload
    def token_vectors(  # type: ignore[overload-overlap]
        self, text: str, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray: ...
    @overload
    def token_vectors(
        self, text: Texts, *, threads: int | None = None, progress: bool | None = None
    ) -> Ragged[np.float32]: ...
    def token_vectors(
        self, text: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray | Ragged[np.float32]:
        """Computes a contextual vector for each token that `tokenize` returns.

        Args:
            text: One text, or a source of texts.
            threads: The number of threads, or None for one per core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            An array of shape (tokens, dim) for one text, or a `Ragged` of such arrays for a source.
        """
        arrays = [np.empty((0, self.dim), np.float32)]
        lengths = []
        with contextlib.closing(Job(threads, progress)) as job:
            for batches in _core.Reader(resolve_texts(text), job):
                inputs = self._make_inputs(batches.records(), job, overlap=True)
                offsets = self._select_visible_tokens(inputs.token_offsets)
                arrays.append(self._encode_tokens(inputs, offsets.values, job))
                lengths += offsets.lengths.tolist()
        vectors = Ragged.from_lengths(np.concatenate(arrays), lengths)
        return vectors[0] if isinstance(text, str) else vectors

    @abc.abstractmethod
    def tokenize(self, text: str) -> list[str]:
        """Splits a text as the model does.

        Args:
            text: One text.

        Returns:
            The tokens for which `token_vectors` returns rows.
        """

    def __repr__(self) -> str:
        network = self._network
        labels = f"{len(network.labels)} labels, " if network.head else ""
        return (
            f"<{type(self).__name__}: {network.layers} x {network.dim}, "
            f"{labels}{self._get_sizes()['weights']:,} weights>"
        )

    @abc.abstractmethod
    def _make_inputs(
        self,
        records: Sequence[Record],
        job: Job,
        truncate: bool | None = None,
        overlap: bool = False,
    ) -> EncoderInputs:
        """Returns the windows of `records`. With `overlap`, they overlap and are not truncated."""

    @abc.abstractmethod
    def _make_word_inputs(
        self, sentences: Sequence[Sequence[str]], job: Job
    ) -> tuple[EncoderInputs, Int64Array]:
        """Returns overlapping windows, and the offset of the token that represents each word."""

    def _select_visible_tokens(self, token_offsets: Ragged[np.int64]) -> Ragged[np.int64]:
        """Returns the offsets of the tokens that `tokenize` lists."""
        return token_offsets

    @property
    def _embedding_weights(self) -> Weights:
        """The weights that `embed` uses."""
        return self._weights

    def _postprocess_embeddings(self, embeddings: FloatArray) -> FloatArray:
        return embeddings

    def _iter_embeddings(
        self, sources: Iterable[SourceSpec], truncate: bool | None, job: Job
    ) -> Iterator[FloatArray]:
        with contextlib.closing(job):
            for batches in _core.Reader(sources, job):
                inputs = self._make_inputs(batches.records(), job, truncate)
                embeddings = self._average_windows(
                    inputs, self._network.embed_windows, self._embedding_weights, self.dim, job
                )
                embeddings[[label is None for label in batches.labels()]] = np.nan
                yield self._postprocess_embeddings(embeddings)

    def _average_windows(
        self,
        inputs: EncoderInputs,
        compute_rows: WindowFunction,
        weights: Weights,
        column_count: int,
        job: Job,
    ) -> FloatArray:
        """Returns the mean of `compute_rows` over each record's windows, weighted by length."""
        lengths = inputs.windows.lengths
        rows = np.empty((len(lengths), column_count), np.float32)

        def process_batch(worker: Worker, window_indices: Int64Array) -> None:
            rows[window_indices] = compute_rows(Tape(worker), weights, inputs, window_indices)

        process_in_batches(job, lengths, process_batch)
        record_count = len(inputs.token_offsets)
        if len(lengths) == record_count:
            return rows
        first_windows = inputs.record_indices.searchsorted(np.arange(record_count))
        fractions = lengths / np.add.reduceat(lengths, first_windows)[inputs.record_indices]
        return np.add.reduceat(rows * fractions[:, None], first_windows).astype(np.float32)

    def _map_tokens(
        self,
        inputs: EncoderInputs,
        token_offsets: Int64Array,
        compute_rows: TokenFunction,
        column_count: int,
        job: Job,
    ) -> FloatArray:
        """Returns the row of `compute_rows` for each token at `token_offsets`."""
        rows = np.empty((len(token_offsets), column_count), np.float32)
        output_map = inputs.make_output_map(token_offsets)

        def process_batch(worker: Worker, window_indices: Int64Array) -> None:
            output_rows, output_indices = select_outputs(output_map, window_indices)
            if len(output_indices):
                rows[output_indices] = compute_rows(
                    Tape(worker), self._weights, inputs, window_indices, output_rows
                )

        process_in_batches(job, inputs.windows.lengths, process_batch)
        return rows

    def _encode_tokens(
        self, inputs: EncoderInputs, token_offsets: Int64Array, job: Job
    ) -> FloatArray:
        """Returns the vector of each token at `token_offsets`."""
        encode = self._network.encode_tokens
        return self._map_tokens(
            inputs, token_offsets, lambda *arguments: encode(*arguments).data, self.dim, job
        )

    def _to_archive(self) -> _core.ModelArchive:
        return self._make_archive(self._network, {"text": self._text_model})

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        text_model = cls._text_model_class._from_archive(archive.get_part("text"))
        with read_network(archive, cls._network_class) as (network, metadata):
            has_matching_labels = bool(network.head) == bool(network.labels)
            if cls._classes_by_head[network.head] is not cls or not has_matching_labels:
                raise ValueError(f"its head and labels do not match the kind {cls._kind!r}")
            return cls(text_model, network, read_weights(archive, network.get_shapes()), metadata)
