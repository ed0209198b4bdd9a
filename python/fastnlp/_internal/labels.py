"""Converts labeled texts, labels and weights to the form that the extension module reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..corpus import Corpus, find_parquet_column, open_parquet
from ..messages import Message, Parameter
from .columns import select_column_name
from .sources import as_corpus, resolve_training_corpus
from .specs import FileSpec, SourceSpec
from .validation import validate_choice, validate_float

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .arrays import FloatArray

#: The type of a trainer's `class_weight` parameter.
type ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
#: A validated `ClassWeight`.
type ClassWeightSpec = Literal["uniform", "balanced"] | dict[Literal["per_label"], dict[str, float]]

LABEL_PREFIX = "__label__"
#: Joins the labels of a text that has several.
LABEL_SEPARATOR = "\0"
_MAX_WEIGHT = 1e12


class LabeledCorpus(NamedTuple):
    """Texts, and one label for each unless the sources supply the labels."""

    sources: Iterable[SourceSpec]
    labels: list[str] | None


class Targets(NamedTuple):
    """The labels, sample weights and class weights of the training records."""

    #: None if the sources supply the labels.
    labels: list[str] | None
    weights: FloatArray | None
    class_weight: ClassWeightSpec


def resolve_labeled_corpus(
    source: Any, labels: Iterable[object] | None, label: str | int | None
) -> LabeledCorpus:
    """Resolves the `source`, `labels` and `label` arguments of a classifier."""
    label_parameter = Parameter("label")
    if labels is not None:
        if label is not None:
            raise ValueError(
                Message(t"pass either {Parameter('labels')} or {label_parameter}, not both")
            )
        return LabeledCorpus(resolve_training_corpus(source), format_labels(labels))
    if (corpus := as_corpus(source)) is None:
        raise TypeError("pass a labeled file, or the texts and then their labels")
    if corpus.format == "documents":
        if label is not None:
            raise ValueError(
                Message(t"a document's label is the name of its directory; omit {label_parameter}")
            )
        directory_names = [path.absolute().parent.name for path in corpus.paths]
        return LabeledCorpus(corpus._source_specs(), directory_names)
    is_parquet = [corpus._resolve_format(path) == "parquet" for path in corpus.paths]
    if not any(is_parquet):
        return LabeledCorpus((_make_file_spec(corpus, path, label) for path in corpus.paths), None)
    if not all(is_parquet):
        raise ValueError("labeled Parquet files cannot be read together with other formats")
    values = (value for path in corpus.paths for value in _read_parquet_labels(path, label))
    return LabeledCorpus(corpus._source_specs(), format_labels(values))


def _read_parquet_labels(path: Path, label: str | int | None) -> Any:
    with open_parquet(path) as file:
        name = find_parquet_column(path, file, "label" if label is None else label, "label")
        return file.read([name])[0].to_pylist()


def _make_file_spec(corpus: Corpus, path: Path, label: str | int | None) -> FileSpec:
    """Determines the format of a labeled file, and its text and label columns."""
    format = corpus._resolve_format(path)
    field = corpus.field
    known_columns = corpus._find_known_columns(path)
    if format == "tsv" and len(known_columns) < 2 and field is None and label is None:
        format = "lines"
    elif format != "lines":
        field = select_column_name("text", known_columns, path) if field is None else field
        label = select_column_name("label", known_columns, path) if label is None else label
    if format == "lines" and not isinstance(label, str | None):
        raise ValueError(
            Message(
                t"{path} is read as lines, where {Parameter('label')} is a prefix, not column "
                t"{label}; for a table, set {Parameter('format')}"
            )
        )
    options = corpus._make_file_options(format, "text" if field is None else field)
    options["label"] = label or LABEL_PREFIX if format == "lines" else label
    return FileSpec(path, options)


def _format_label(index: int, label: object) -> str:
    """Converts the label of text `index`, or a collection of its labels, to one string."""
    values = sorted(label, key=str) if isinstance(label, list | tuple | set) else [label]
    names = [str(value) for value in values if value is not None]
    has_nan = any(not isinstance(value, str) and str(value) in ("nan", "<NA>") for value in values)
    if has_nan or not names or not all(name.strip() for name in names):
        raise ValueError(f"text {index} has no label, only {label!r}")
    return LABEL_SEPARATOR.join(names)


def format_labels(labels: Iterable[object]) -> list[str]:
    """Returns one string for each text. Missing and blank labels are errors."""
    if isinstance(labels, str):
        raise TypeError(
            Message(
                t"{Parameter('labels')} must be a list with one label for each text, not "
                t"{labels[:60]!r}; select a file's column with {Parameter('label')}"
            )
        )
    return [
        label if type(label) is str and label else _format_label(index, label)
        for index, label in enumerate(labels)
    ]


def validate_class_weight(class_weight: ClassWeight) -> ClassWeightSpec:
    """Validates the `class_weight` argument of a trainer."""
    if class_weight is None:
        return "uniform"
    if isinstance(class_weight, Mapping):
        weights = {
            str(label): validate_float(
                "a class's weight", weight, allow_zero=True, max_value=_MAX_WEIGHT
            )
            for label, weight in class_weight.items()
        }
        return {"per_label": weights}
    return validate_choice("class_weight", class_weight, ("balanced",))


def make_targets(
    labels: list[str] | None, weights: ArrayLike | None, class_weight: ClassWeight
) -> Targets:
    """Validates the `weights` and `class_weight` arguments of a trainer."""
    weight_array = None
    if weights is not None:
        import numpy as np

        weight_array = np.ascontiguousarray(weights, np.float32)
        is_in_range = ((weight_array >= 0) & (weight_array <= _MAX_WEIGHT)).all()
        if weight_array.ndim != 1 or not is_in_range:
            name = Parameter("weights", quoted=False)
            raise ValueError(Message(t"{name} must be a number from 0 to 1e12 for each text"))
    return Targets(labels, weight_array, validate_class_weight(class_weight))
