"""Linear-chain conditional random fields."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _core
from .._internal.job import Job
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import (
    get_choices,
    validate_choice,
    validate_int,
    validate_lbfgs_options,
)
from .._preprocessor import TokenizerOption, get_model_tokenizer, make_preprocessor
from ..brown import BrownClusters
from ..messages import Message, Parameter
from .sentences import Column, SentenceFormat, Sentences, SentenceSource, validate_columns
from .tagger import Tagger

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .._core._tag import CrfOptions, TemplateSpec

#: The training algorithm of a CRF.
type CrfAlgorithm = Literal["lbfgs", "perceptron"]

_WORD_TEMPLATES = """
    bias first last word[0] lower[-2] lower[-1] lower[0] lower[1] lower[2]
    lower[-1]|lower[0] lower[0]|lower[1]
    prefix1[0] prefix2[0] prefix3[0] prefix4[0] suffix1[0] suffix2[0] suffix3[0] suffix4[0]
    suffix5[0] suffix3[-1] suffix3[1] shape[-1] shape[0] shape[1] shape[-1]|shape[0]|shape[1]
"""
_CLUSTER_TEMPLATES = """
    cluster4[0] cluster6[0] cluster10[0] cluster20[0]
    cluster6[-1] cluster10[-1] cluster6[1] cluster10[1]
"""
_DEFAULT_ITERATIONS = {"lbfgs": 1000, "perceptron": 10}


class CRF(Tagger, kind="crf", native=_core.Crf):
    """A linear-chain conditional random field, over feature templates or precomputed features.

    Examples:
        >>> import fastnlp
        >>> tagged = [[("The", "DET"), ("dog", "NOUN")], [("A", "DET"), ("cat", "NOUN")]]
        >>> fastnlp.CRF.train(tagged).tag("A dog")
        ['DET', 'NOUN']
    """

    _native: _core.Crf

    @staticmethod
    def default_templates(columns: int = 1, clusters: bool = False) -> list[str]:
        """Returns the templates that `train` uses by default.

        Args:
            columns: The number of input columns, including the word.
            clusters: Whether to include prefixes of Brown cluster paths.

        Returns:
            Templates for the words, affixes and shapes within two tokens, and for the unigrams,
            bigrams and trigrams of each further column.
        """
        windows = [
            range(start, start + size) for size in (1, 2, 3) for start in range(-2, 4 - size)
        ]
        column_templates = [
            "|".join(f"column{column}[{offset}]" for offset in window)
            for column in range(1, columns)
            for window in windows
        ]
        cluster_templates = _CLUSTER_TEMPLATES.split() if clusters else []
        return _WORD_TEMPLATES.split() + cluster_templates + column_templates

    @classmethod
    def train(
        cls,
        tagged: Sentences,
        tags: Iterable[Sequence[str]] | None = None,
        *,
        templates: Iterable[str] | None = None,
        clusters: BrownClusters | None = None,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        algorithm: CrfAlgorithm = "lbfgs",
        l1: float = 0,
        l2: float = 0.2,
        iterations: int | None = None,
        tolerance: float = 0.01,
        min_count: int = 1,
        full_count: int | None = 20,
        base: CRF | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        seed: int = 0,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains a model on tagged sentences.

        If `tags` is passed, a token that is a dict or a list is a set of precomputed features, as
        in python-crfsuite.

        Args:
            tagged: Files, sentences of `(word, ..., tag)` tuples, or untagged sentences if `tags`
                is passed. A `str` is a path.
            tags: The tags of each sentence, or None if `tagged` contains them.
            templates: The feature templates, such as "lower[-1]|suffix3[0]", as a list or as one
                whitespace-separated string. None selects `default_templates`.
            clusters: Brown clusters, whose path prefixes become features. The model stores them.
            columns: The input columns, starting with the word, by name or zero-based index. None
                selects only the word.
            target: The column of the tags. A negative index counts from the end. None selects the
                last column, or UPOS in CoNLL-U.
            format: "conll", "conllu", "slash" or "text". None detects the format of each file from
                its first lines.
            algorithm: "lbfgs" maximizes the regularized likelihood. "perceptron" is the averaged
                perceptron, which has no regularization and no calibrated probabilities.
            l1: The coefficient of the L1 norm of the weights in the loss, like CRFsuite's `c1`.
            l2: The coefficient of the squared L2 norm of the weights, like CRFsuite's `c2`.
            iterations: The maximum number of L-BFGS iterations, or the number of perceptron
                epochs. None selects 1,000 or 10 respectively.
            tolerance: L-BFGS stops when ten iterations lower the loss by less than this fraction.
            min_count: Features with fewer occurrences are dropped.
            full_count: A feature with this many occurrences gets a weight for every tag. With
                None, only observed feature-tag pairs and transitions get weights, as in CRFsuite.
            base: A model that provides the initial weights, the templates, the clusters and the
                preprocessing.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.
            seed: The seed of the order in which the perceptron visits the sentences.
            memory: The memory budget, in bytes or as a size such as "4GB". None allows half of the
                physical memory.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The trained model.

        Raises:
            FormatError: A file is malformed.
            ValueError: The corpus is empty, an option is invalid, or `memory` is too small.
            TypeError: A token or a tag has the wrong type.
        """
        source = SentenceSource.from_argument(tagged, "train")
        has_features = templates is None and source.has_features(tags, columns)
        if isinstance(templates, str):
            templates = templates.split()
        if base is not None:
            if not isinstance(base, CRF):
                raise TypeError(Message(t"{Parameter('base')} must be a CRF, not {base!r}"))
            if (templates, clusters, tokenizer, lowercase) != (None, None, "whitespace", False):
                raise ValueError(
                    Message(
                        t"{Parameter('base')} determines {Parameter('templates')}, "
                        t"{Parameter('clusters')}, {Parameter('tokenizer')} and "
                        t"{Parameter('lowercase')}; omit them"
                    )
                )
            clusters = base.clusters
            templates = base.templates
            has_features = templates is None
            tokenizer = get_model_tokenizer(base)
            lowercase = base.options["lowercase"]
            columns = base._layout["columns"] if columns is None else columns
            target = base._layout["target"] if target is None else target
        if has_features and (columns, target, clusters, lowercase) != (None, None, None, False):
            raise ValueError(
                Message(
                    t"{Parameter('columns')}, {Parameter('target')}, {Parameter('clusters')} and "
                    t"{Parameter('lowercase')} do not apply to precomputed features"
                )
            )
        if not isinstance(clusters, BrownClusters | None):
            raise TypeError(
                Message(t"{Parameter('clusters')} must be BrownClusters, not {clusters!r}")
            )
        template_spec: TemplateSpec | None = None
        if not has_features:
            if templates is None:
                column_count = len(validate_columns(columns) or [0])
                templates = cls.default_templates(column_count, clusters is not None)
            template_spec = {
                "templates": list(templates),
                "clusters": None if clusters is None else clusters._native,
            }
        validate_choice("algorithm", algorithm, get_choices(CrfAlgorithm))
        if iterations is None:
            iterations = _DEFAULT_ITERATIONS[algorithm]
        if full_count is not None:
            full_count = validate_int("full_count", full_count, 1, 2**31)
        options: CrfOptions = {
            "algorithm": algorithm,
            **validate_lbfgs_options(l1, l2, iterations, tolerance),
            "min_count": validate_int("min_count", min_count, 1, 2**31),
            "full_count": full_count,
            "seed": validate_int("seed", seed, 0),
        }
        native_input = source.to_native(
            "train",
            tags=tags,
            columns=columns,
            target=target,
            format=format,
            has_features=has_features,
        )
        return cls(
            _core.Crf.train(
                native_input,
                make_preprocessor(tokenizer, lowercase),
                template_spec,
                None if base is None else base._native,
                options,
                Job(threads, progress, memory),
            )
        )

    @property
    def templates(self) -> list[str] | None:
        """The feature templates, or None if the model takes precomputed features."""
        templates: list[str] | None = self.options["templates"]
        return templates

    @property
    def clusters(self) -> BrownClusters | None:
        """The Brown clusters that the templates use, or None."""
        if "clusters" not in self.options.get("parts", ()):
            return None
        return BrownClusters._from_archive(self._to_archive().get_part("clusters"))

    @property
    def history(self) -> list[float]:
        """The progress of training.

        For L-BFGS, it has the regularized loss at the start and after each iteration. For the
        perceptron, it has the token error rate of each epoch.
        """
        return list(self.options["history"])

    @property
    def transitions(self) -> NDArray[np.float32]:
        """The transition weights, with a row per source tag and a column per destination tag."""
        return self._tagger.get_transition_scores().reshape(len(self.labels), -1)

    def top_features(
        self, k: int | None = 20, label: str | None = None
    ) -> list[tuple[str, str, float]]:
        """Lists the feature weights of largest magnitude.

        Args:
            k: The maximum number of weights. None returns all nonzero weights.
            label: The tag whose weights are listed. None includes all tags.

        Returns:
            Tuples of a feature, a tag and a weight, by descending magnitude.

        Raises:
            ValueError: `label` is not one of `labels`.
        """
        k = self._native.weight_count if k is None else validate_int("k", k, 0)
        rows = self._native.find_top_weights(
            k, None if label is None else self._get_label_id(label, "label")
        )
        return [(feature, self.labels[label_id], weight) for feature, label_id, weight in rows]

    def top_transitions(self, k: int | None = 20) -> list[tuple[str, str, float]]:
        """Lists the transition weights of largest magnitude.

        Args:
            k: The maximum number of weights. None returns all nonzero weights.

        Returns:
            Tuples of a source tag, a destination tag and a weight, by descending magnitude.
        """
        weights = self.transitions.ravel()
        label_count = len(self.labels)
        k = len(weights) if k is None else validate_int("k", k, 0)
        return [
            (
                self.labels[index // label_count],
                self.labels[index % label_count],
                float(weights[index]),
            )
            for index in _core.select_top_k(abs(weights), k)
        ]

    def export(self, path: StrPath, format: Literal["json"] = "json") -> None:
        """Writes all weights, as `top_transitions` and `top_features` return them.

        Args:
            path: The output file. It holds an object with the keys "transitions" and "features".
            format: "json", the only format.

        Raises:
            ValueError: `format` is not supported.
        """
        validate_choice("format", format, ("json",))
        weights = {"transitions": self.top_transitions(None), "features": self.top_features(None)}
        _core.write_atomically(path, json.dumps(weights, ensure_ascii=False).encode())

    def __repr__(self) -> str:
        """Returns the numbers of tags, features and weights."""
        return "<CRF of {tags} tags: {features:,} features, {weights:,} weights>".format(
            **self._get_sizes()
        )

    def _get_sizes(self) -> dict[str, Any]:
        return {
            "tags": len(self.labels),
            "features": self._native.feature_count,
            "weights": self._native.weight_count,
        }
