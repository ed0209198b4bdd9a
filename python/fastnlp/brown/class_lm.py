"""The class bigram language model."""

from typing import Any, Self

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize
from ..lm import NativeLM
from ..messages import Message, Parameter
from .clusters import BrownClusters


class ClassLM(NativeLM, kind="class-lm", native=_core.ClassLm):
    """The language model p(word | class) p(class | previous class).

    It is most useful as a component of a `MixtureLM`.

    Args:
        native: The extension's model. Use `train` or `fastnlp.load` instead.

    Examples:
        >>> import fastnlp
        >>> texts = ["the cat runs", "a dog runs", "the dog sleeps", "a cat sleeps"]
        >>> clusters = fastnlp.BrownClusters.train(texts, clusters=3)
        >>> model = fastnlp.ClassLM.train(texts, clusters)
        >>> model.log_prob("a dog sleeps") > model.log_prob("sleeps dog a")
        True
    """

    _export_advice = "ARPA cannot represent a class model, so save it or export its clusters"

    def __init__(self, native: _core.ClassLm) -> None:
        super().__init__(native.to_predictor())
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        clusters: BrownClusters,
        *,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Estimates a model from the bigram counts of a corpus.

        Args:
            source: The corpus, with one sentence per record. A `str` is a path.
            clusters: The classes, and the preprocessing of the text. Words that have no cluster
                share one class with `<unk>`.
            memory: The memory budget, in bytes or as a size such as "4GB". None allows half of the
                physical memory.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The trained model.

        Raises:
            TypeError: `clusters` is not a `BrownClusters`.
            ValueError: The corpus is empty, or `memory` is too small.
        """
        if not isinstance(clusters, BrownClusters):
            raise TypeError(
                Message(t"{Parameter('clusters')} must be BrownClusters, not {clusters!r}")
            )
        job = Job(threads, progress, memory)
        return cls(_core.ClassLm.train(resolve_training_corpus(source), clusters._native, job))

    def __repr__(self) -> str:
        """Returns the numbers of words and classes."""
        return "<ClassLM: {words:,} words in {classes:,} classes>".format(**self._get_sizes())

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self.vocabulary), "classes": self.options["classes"]}
