"""Adapters that give an encoder with a head the interface of a `Classifier` or a `Tagger`."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .... import _core
from ...._internal.arrays import FloatArray
from ...._internal.job import Job
from ...._internal.sources import Source, resolve_texts
from ...._internal.specs import SourceSpec
from ...._internal.validation import validate_int
from ....classify import Classifier
from ....tag import Tagger, make_external_tagger
from .base import EncoderBase
from .inputs import Record, iter_labeled_batches

#: `explain` runs the network once per word.
_MAX_EXPLAINED_WORDS = 2000


class _EncoderBackend:
    """Implements `ClassifierBackend` for an encoder."""

    def __init__(self, model: EncoderClassifier) -> None:
        self._model = model
        self.labels = list(model._network.labels)

    def predict_short_text(self, text: object) -> None:
        """Returns None, because an encoder has no fast path for one text."""

    def predict_batches(
        self,
        sources: Iterable[SourceSpec],
        with_labels: bool,
        callback: Callable[..., object],
        job: Job,
    ) -> None:
        for logits, labels in self._model._iter_logits(sources, job):
            if self._model._metadata.get("independent"):
                probabilities = np.exp(-np.logaddexp(0, -logits))
            else:
                probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            callback(
                probabilities.ravel(), [label or "" for label in labels] if with_labels else None
            )

    def explain(self, text: Record, labels: tuple[int, int]) -> list[tuple[str, float]]:
        """Returns how much removing each word lowers the log odds of one label over the other."""
        if self._model._network.pairs:
            raise ValueError("pairs of texts cannot be explained")
        words = text.split() if isinstance(text, str) else list(text)
        validate_int("the number of words to explain", len(words), 0, _MAX_EXPLAINED_WORDS)
        ablations = (words[:index] + words[index + 1 :] for index in range(len(words)))
        logits = self._model.logits([words, *ablations])
        label, baseline_label = labels
        log_odds = logits[:, label] - logits[:, baseline_label]
        return list(zip(words, (log_odds[0] - log_odds[1:]).tolist(), strict=True))


class EncoderClassifier(EncoderBase, Classifier):
    """An encoder with a head that labels texts."""

    @property
    def _classifier(self) -> _EncoderBackend:  # type: ignore[override]
        return _EncoderBackend(self)

    def logits(
        self, text: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray:
        """Computes the scores behind `predict_proba`. A long text gets the mean over its windows.

        Args:
            text: One text, or a source of texts.
            threads: The number of threads, or None for one per core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            An array of shape (labels,) for one text, or (records, labels) for a source.
        """
        batches = self._iter_logits(resolve_texts(text), Job(threads, progress))
        arrays = [logits for logits, _ in batches]
        logits: FloatArray = np.concatenate([np.empty((0, len(self.labels)), np.float32), *arrays])
        return logits[0 if isinstance(text, str) else ...]

    def _iter_logits(
        self, sources: Iterable[SourceSpec], job: Job
    ) -> Iterator[tuple[FloatArray, list[str | None]]]:
        """Yields the logits of each batch of records, and the labels in their file."""
        network = self._network
        with contextlib.closing(job):
            for records, labels in iter_labeled_batches(sources, network.pairs, job):
                inputs = self._make_inputs(records, job)
                logits = self._average_windows(
                    inputs, network.compute_logits, self._weights, len(self.labels), job
                )
                logits[[label is None for label in labels]] = np.nan
                yield logits, labels


class EncoderTagger(EncoderBase, Tagger):
    """An encoder with a head that tags each word independently, from the word's first token."""

    @property
    def _tagger(self) -> _core.Tagger:  # type: ignore[override]
        return self._prepare_call(None, False)[0]

    @functools.cached_property
    def _layout(self) -> Any:
        layout = self._metadata.get("layout", {})
        return {"columns": layout.get("columns"), "target": layout.get("target")}

    def _prepare_call(self, threads: int | None, progress: bool | None) -> tuple[_core.Tagger, Job]:
        """The native tagger reads and writes on the calling thread; the network uses `threads`."""
        network_job = Job(threads, False)
        labels = self._network.labels
        validate_int("the number of tags", len(labels), 1, _core.MAX_LABELS)

        def score_words(sentences: list[list[str]]) -> FloatArray:
            inputs, word_offsets = self._make_word_inputs(sentences, network_job)
            return self._map_tokens(
                inputs, word_offsets, self._network.compute_logits, len(labels), network_job
            ).ravel()

        return make_external_tagger(labels, self._layout, score_words), Job(1, progress)
