"""Builds the report page of each model family. The scripts describe the fields of the data."""

import itertools
from collections.abc import Iterable
from typing import Any, TypedDict

from .. import _core
from .._internal.arrays import top_k_indices
from .._internal.job import Job
from .._internal.sources import Source, resolve_corpus
from .._internal.typing import StrPath
from ..brown import BrownClusters
from ..classify import Classifier, ClassScores, LinearClassifier
from ..model import Model
from ..topics import AuthorTopics, TopicMixture, TopicModel
from .render import Page, save_page

_DOCUMENTS_PER_TOPIC = 5
_MAX_EXCERPT_CHARS = 500
_MAX_REMOVED_WORDS = 300
_TRANSFORM_BATCH_SIZE = 4096


class _TypicalDocument(TypedDict):
    index: int
    weight: float
    excerpt: str | None


def write_report(
    model: Model,
    path: StrPath,
    *inputs: Source | Iterable[Any] | None,
    label: str | int | None = None,
) -> None:
    """Writes an interactive HTML page for exploring a model.

    The page is one file that needs no network. It contains words from the model's vocabulary.

    Args:
        model: Brown clusters, a classifier or a topic model.
        path: The file to write. It is written atomically.
        *inputs: For a classifier, the labeled texts to evaluate it on, as the positional arguments
            of its `evaluate`. For a topic model, an optional source of texts; the page then quotes
            the start of the most typical texts of each topic. Brown clusters take no inputs.
            None is the same as no input.
        label: For a classifier, the `label` argument of its `evaluate`.

    Raises:
        ValueError: `model` has no report, or `inputs` do not match its kind.
    """
    has_inputs = any(argument is not None for argument in inputs)
    if isinstance(model, BrownClusters) and not has_inputs:
        page = _build_cluster_page(model)
    elif isinstance(model, Classifier) and has_inputs:
        page = _build_classifier_page(model, model.evaluate(*inputs, label=label))  # type: ignore[arg-type]
    elif isinstance(model, TopicModel) and len(inputs) < 2 and label is None:
        page = _build_topic_page(model, inputs[0] if inputs else None)
    else:
        raise ValueError(
            f"there is no report for {model!r} with these arguments; pass Brown clusters alone, "
            "a topic model with or without texts, or a classifier with labeled texts"
        )
    save_page(page, path)


def _build_cluster_page(model: BrownClusters) -> Page:
    summary = [
        f"{len(model):,} words",
        f"{len(model.paths):,} clusters",
        f"{int(model.counts.sum()):,} tokens",
    ]
    if model.mutual_information is not None:
        summary.append(f"{model.mutual_information:.4f} nats of mutual information")
    data = {
        "paths": model.paths,
        "words": model.vocabulary,
        "counts": model.counts.tolist(),
        "wordLeaves": list(model.flat().values()),
    }
    return Page("brown", "Brown clusters", summary, data)


def _build_classifier_page(model: Classifier, scores: ClassScores) -> Page:
    summary = [
        f"{scores.texts:,} texts",
        f"accuracy {scores.accuracy:.1%}",
        f"macro F1 {scores.macro_f1:.1%}",
    ]
    indices = [index for index, label in enumerate(scores.labels) if label in scores.by_label]

    def list_top_features(label: str) -> list[str]:
        if isinstance(model, LinearClassifier) and label in model.labels:
            return [name for name, _ in model.top_features(label, 12)]
        return []

    data = {
        "labels": list(scores.by_label),
        "confusion": [[scores.confusion[row][column] for column in indices] for row in indices],
        "scores": [
            {"precision": row.precision, "recall": row.recall, "f1": row.f1, "textCount": row.gold}
            for row in scores.by_label.values()
        ],
        "features": list(map(list_top_features, scores.by_label)),
    }
    return Page("classifier", type(model).__name__, summary, data)


def _build_topic_page(model: TopicModel, texts: Source | None) -> Page:
    word_topic = model.topic_word.T
    word_ids = {word: index for index, word in enumerate(model.vocabulary)}
    data = {
        "words": model.vocabulary,
        "wordTopics": _find_main_topics_of_words(model),
        "sizes": model.sizes.tolist(),
        "topWords": [
            [[word_ids[word], float(f"{word_topic[word_ids[word], topic]:.3g}")] for word in words]
            for topic, words in enumerate(model.top_words(20))
        ],
        "distinctiveWords": model.top_words(12, relevance=0.3),
        "documents": (
            _find_typical_training_documents(model)
            if texts is None
            else _find_typical_texts(model, texts)
        ),
        "authors": model.top_authors(8) if isinstance(model, AuthorTopics) else None,
        "removedWords": {
            reason: {"count": len(words), "examples": words[:_MAX_REMOVED_WORDS]}
            for reason, words in model.removed.items()
        },
        "trace": model.trace if isinstance(model, TopicMixture) else None,
        "traceUnit": "epoch" if model.options.get("method") == "online" else "iteration",
    }
    summary = [f"{count:,} {name}" for name, count in model._get_sizes().items() if count]
    return Page("topics", type(model).__name__, summary, data)


def _find_main_topics_of_words(model: TopicModel) -> list[list[tuple[int, float]]]:
    """Returns, for each word, its top three topics with the fraction of its weight that each has.

    The fractions are rounded to keep the page small.
    """
    import numpy as np

    main_topics = []
    for word_weights in model.topic_word.T:
        weights = np.ascontiguousarray(word_weights * model.sizes)
        total = abs(weights).sum()
        topics = _core.select_top_k(weights, 3)
        main_topics.append([(topic, round(float(weights[topic] / total), 3)) for topic in topics])
    return main_topics


def _find_typical_training_documents(model: TopicModel) -> list[list[_TypicalDocument]]:
    """Returns the training documents with the highest weight in each topic, without excerpts."""
    weights = model.doc_topic.T
    return [
        [
            _TypicalDocument(index=index, weight=float(weights[topic, index]), excerpt=None)
            for index in indices
        ]
        for topic, indices in enumerate(top_k_indices(weights, _DOCUMENTS_PER_TOPIC))
    ]


def _find_typical_texts(model: TopicModel, texts: Source) -> list[list[_TypicalDocument]]:
    """Returns the `texts` with the highest weight in each topic, with distinct excerpts."""
    # For each topic, the best documents so far, keyed by excerpt.
    best_documents: list[dict[str, _TypicalDocument]] = [{} for _ in model.sizes]
    reader = _core.Reader(resolve_corpus(texts), Job(progress=False))
    records = (record for batches in reader for record in batches.records())
    batch_start = 0
    while batch := list(itertools.islice(records, _TRANSFORM_BATCH_SIZE)):
        weights = model.transform(batch).T
        for topic, indices in enumerate(top_k_indices(weights, 2 * _DOCUMENTS_PER_TOPIC)):
            candidates = best_documents[topic]
            for index in indices:
                excerpt = _make_excerpt(batch[index])
                if excerpt.strip() and excerpt not in candidates:
                    weight = float(weights[topic, index])
                    candidates[excerpt] = _TypicalDocument(
                        index=batch_start + index, weight=weight, excerpt=excerpt
                    )
            ranking = sorted(candidates, key=lambda excerpt: -candidates[excerpt]["weight"])
            best_documents[topic] = {
                excerpt: candidates[excerpt] for excerpt in ranking[:_DOCUMENTS_PER_TOPIC]
            }
        batch_start += len(batch)
    return [list(documents.values()) for documents in best_documents]


def _make_excerpt(record: str | list[str]) -> str:
    text = record if isinstance(record, str) else " ".join(record)
    return text if len(text) <= _MAX_EXCERPT_CHARS else f"{text[:_MAX_EXCERPT_CHARS]}…"
