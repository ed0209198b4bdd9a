"""The word aligner, and the expected counts of its E-step."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, Unpack, overload

from .. import _core
from .._internal.distributed import map_reduce_shards
from .._internal.job import Job
from .._internal.plots import plot_heat_map
from .._internal.sources import resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_float, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..bitext import Pairs, Sentence, resolve_bitext, split_bitext_into_shards
from ..messages import Message, Parameter
from ..model import Counts, Model
from .links import Link, Links, LinkScores, ScoredLink, evaluate_links
from .options import (
    MODEL_DEFAULTS,
    SYMMETRIZATIONS,
    AlignmentModel,
    LinkSelection,
    validate_training_options,
)

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._core._align import LinkDecoding, PairPosteriors
    from .._internal.arrays import FloatArray
    from .tables import Tables


class _LexiconOptions(TypedDict, total=False):
    reverse: bool
    min_probability: float


class Iteration(NamedTuple):
    """The log-likelihoods at the start of one EM iteration.

    Attributes:
        model: The model that the iteration trained.
        forward: The mean log-likelihood of a target word.
        reverse: The mean log-likelihood of a source word.
    """

    model: AlignmentModel
    forward: float
    reverse: float


class Aligner(Model, kind="aligner", native=_core.Aligner):
    """A word alignment model of both directions. Create one with `train` or `fastnlp.load`.

    In the forward direction, each target word links to at most one source word.

    A `bitext` argument is a `Bitext`, a file or a list of `source ||| target` or tab-separated
    lines, or an iterable of pairs of texts or of token lists. A pair with an empty side, or with
    more than 1,000 tokens on a side, has no links.

    Args:
        native: The model in the extension module.

    Examples:
        >>> import fastnlp
        >>> pairs = [("the house", "das haus"), ("the book", "das buch"), ("a book", "ein buch")]
        >>> aligner = fastnlp.Aligner.train(pairs)
        >>> aligner.align_pair("a house", "ein haus")
        [(0, 0), (1, 1)]
    """

    def __init__(self, native: _core.Aligner) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        bitext: Pairs,
        *,
        model: AlignmentModel = "hmm",
        iterations: int = 5,
        initial_iterations: int | None = None,
        smoothing: float | None = None,
        null_probability: float | None = None,
        tension: float = 4,
        prune: float = 0.001,
        classes: int | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        seed: int = 0,
        memory: ByteSize | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains an aligner by expectation maximization (EM).

        Args:
            bitext: The sentence pairs.
            model: "hmm", "fast_align", or "ibm1" to "ibm5". Model 3 is initialized from the HMM,
                and Models 4 and 5 from the model before them.
            iterations: The EM iterations of `model`, and of each model from the HMM up to it.
            initial_iterations: The iterations of Model 1, which initializes every model except
                "ibm1" and "fast_align". None means 5 for "ibm2" and 4 for the others.
            smoothing: The pseudocount of each word pair; 0 disables all smoothing. None means
                0.005 for "ibm1", 0.01 for "fast_align" and 0.001 for the others.
            null_probability: The prior probability that a word has no link. None means 0.2 for
                the HMM and Models 3 to 5, and 0.08 for the others.
            tension: The initial strength of the prior toward the diagonal, from 0 to 14.
            prune: Word pairs with a lower expected count are removed from the table.
            classes: The number of Brown clusters per language in Models 4 and 5. None means 50.
            tokenizer: "whitespace", "words", "chars" or a subword `Tokenizer`.
            lowercase: Whether text is lowercased.
            seed: The seed of the random sample that is used if the bitext exceeds `memory`.
            memory: The memory budget, in bytes or such as "4GB". None means half of the memory.
            executor: Runs the iterations of the "hmm" model, one task per file, over all pairs.
                Model 1 is trained locally. None trains everything locally.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The trained aligner.

        Raises:
            ValueError: An option is invalid or does not apply to `model`, or no pair is usable.
            FormatError: The bitext is malformed.
        """
        options = validate_training_options(
            model=model,
            iterations=iterations,
            initial_iterations=initial_iterations,
            smoothing=smoothing,
            null_probability=null_probability,
            tension=tension,
            prune=prune,
            classes=classes,
            seed=seed,
        )
        preprocessor = make_preprocessor(tokenizer, lowercase)
        job = Job(threads, progress, memory)
        if executor is not None and model != "hmm":
            raise ValueError(
                Message(
                    t"{Parameter('executor')} requires {Parameter('model', 'hmm')}; "
                    t"{model} trains on one machine"
                )
            )
        shards = [] if executor is None else split_bitext_into_shards(bitext)
        spec = resolve_bitext(bitext, resolve_training_corpus)
        aligner = cls(_core.Aligner.train(spec, preprocessor, options, bool(shards), job))
        if executor is None:
            return aligner
        for _ in range(iterations):
            count_shard = functools.partial(
                aligner.expected_counts, threads=threads, progress=False
            )
            counts = map_reduce_shards(executor, count_shard, shards, AlignmentCounts.merge, job)
            aligner = aligner.updated(counts)
        return aligner

    @property
    def history(self) -> list[Iteration]:
        """The log-likelihoods at the start of each training iteration."""
        return [Iteration(*row) for row in self.options["history"]]

    @overload
    def align(
        self,
        bitext: Pairs,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: Literal[False] = ...,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> list[list[Link]]: ...
    @overload
    def align(
        self,
        bitext: Pairs,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: Literal[True],
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> list[list[ScoredLink]]: ...
    @overload
    def align(
        self,
        bitext: Pairs,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: bool,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> list[list[Link]] | list[list[ScoredLink]]: ...
    def align(
        self,
        bitext: Pairs,
        symmetrize: LinkSelection = "auto",
        *,
        posteriors: bool = False,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[list[Link]] | list[list[ScoredLink]]:
        """Aligns the words of each sentence pair.

        Args:
            bitext: The sentence pairs.
            symmetrize: "forward", "reverse", "intersection", "union", "grow-diag",
                "grow-diag-final" or "grow-diag-final-and". A number selects the links whose two
                posteriors have at least that geometric mean. "auto" is the model's most accurate
                choice.
            posteriors: Whether each link has its probability as a third item.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            For each pair, its sorted links as zero-based (source, target) positions.
        """
        job = Job(threads, progress)
        return self._native.align_bitext(
            resolve_bitext(bitext), self._resolve_decoding(symmetrize), bool(posteriors), job
        )

    @overload
    def align_pair(
        self,
        source: Sentence,
        target: Sentence,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: Literal[False] = ...,
    ) -> list[Link]: ...
    @overload
    def align_pair(
        self,
        source: Sentence,
        target: Sentence,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: Literal[True],
    ) -> list[ScoredLink]: ...
    @overload
    def align_pair(
        self,
        source: Sentence,
        target: Sentence,
        symmetrize: LinkSelection = ...,
        *,
        posteriors: bool,
    ) -> list[Link] | list[ScoredLink]: ...
    def align_pair(
        self,
        source: Sentence,
        target: Sentence,
        symmetrize: LinkSelection = "auto",
        *,
        posteriors: bool = False,
    ) -> list[Link] | list[ScoredLink]:
        """Aligns the words of one sentence pair.

        Args:
            source: The source text, or its tokens.
            target: The target text, or its tokens.
            symmetrize: How links are selected, as in `align`.
            posteriors: Whether each link has its probability as a third item.

        Returns:
            The sorted links as zero-based (source, target) positions.
        """
        return self.align([(source, target)], symmetrize, posteriors=posteriors, threads=1)[0]

    def align_to(
        self,
        bitext: Pairs,
        path: StrPath,
        symmetrize: LinkSelection | None = "auto",
        *,
        posteriors: bool = False,
        scores: bool = False,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes one line of links per pair in the Pharaoh format, in constant memory.

        Args:
            bitext: The sentence pairs.
            path: The output file, which is compressed if its extension indicates it.
            symmetrize: How links are selected, as in `align`. None writes only the scores.
            posteriors: Whether links are written with their probability, as `3-4:0.975`.
            scores: Whether each line ends with the two values of `score`, separated by tabs.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
        """
        decoding: LinkDecoding = (
            "none" if symmetrize is None else self._resolve_decoding(symmetrize)
        )
        self._native.align_to_file(
            resolve_bitext(bitext),
            decoding,
            {"posteriors": bool(posteriors), "scores": bool(scores) or symmetrize is None},
            path,
            Job(threads, progress),
        )

    def score(
        self, bitext: Pairs, *, threads: int | None = None, progress: bool | None = None
    ) -> FloatArray:
        """Scores how well the two sides of each pair translate each other. Higher is better.

        Args:
            bitext: The sentence pairs.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            An array of shape (pairs, 2), with the mean log probability of a target word and of a
            source word. A pair that cannot be aligned scores minus infinity.
        """
        scores = self._native.score_bitext(resolve_bitext(bitext), Job(threads, progress))
        return scores.reshape(-1, 2)

    def posteriors(self, source: Sentence, target: Sentence) -> FloatArray:
        """Computes the forward and the reverse posterior of every link of one pair.

        Args:
            source: The source text, or its tokens.
            target: The target text, or its tokens.

        Returns:
            An array of shape (2, source words, target words).

        Raises:
            ValueError: A side is empty or has more than 1,000 tokens.
        """
        return self._compute_posteriors(source, target)["posteriors"]

    def log_prob(
        self,
        source: Sentence,
        target: Sentence,
        links: Sequence[int | None],
        *,
        reverse: bool = False,
    ) -> float:
        """Computes the log probability of one alignment under Model 3, 4 or 5.

        Args:
            source: The source text, or its tokens.
            target: The target text, or its tokens.
            links: For each target word, its zero-based source position, or None for NULL.
            reverse: Whether `source` is generated from `target`. `links` then has a target
                position for each source word.

        Returns:
            The natural logarithm of p(target, links | source), or of the reverse.

        Raises:
            ValueError: The model has no fertility, a side has more than 127 words, or `links`
                does not match the pair.
        """
        alignment = [0 if link is None else validate_int("a link", link, 0) + 1 for link in links]
        log_prob = self._native.score_alignment(
            resolve_bitext([(source, target)]), bool(reverse), alignment, Job(1, False)
        )
        if log_prob is None:
            raise ValueError(
                Message(
                    t"log_prob requires Model 3, 4 or 5, at most 127 words per side, and in "
                    t"{Parameter('links')} a link or None for each generated word"
                )
            )
        return log_prob

    def tables(self, *, reverse: bool = False) -> Tables:
        """Returns the fertility and distortion tables of Model 3, 4 or 5.

        Args:
            reverse: Whether to return the direction that generates source words.

        Returns:
            The tables as NumPy arrays.

        Raises:
            ValueError: The model is not one of Models 3 to 5.
        """
        # This module imports NumPy, which aligning does not need.
        from .tables import Tables

        model = self.options["model"]
        if (arrays := self._native.get_fertility_arrays(bool(reverse))) is None:
            raise ValueError(
                f"only Models 3, 4 and 5 have tables other than the lexicon, not {model}"
            )
        return Tables._from_arrays(model, arrays)

    def plot(
        self,
        source: Sentence,
        target: Sentence,
        symmetrize: LinkSelection = "auto",
        *,
        axes: Any = None,
    ) -> Any:
        """Draws the posteriors of one pair as a heat map, with a dot on each link.

        Args:
            source: The source text, or its tokens.
            target: The target text, or its tokens.
            symmetrize: How links are selected, as in `align`.
            axes: The Matplotlib axes to draw on. None creates a figure.

        Returns:
            The Matplotlib figure.

        Raises:
            ImportError: The `plots` extra is not installed.
        """
        pair = self._compute_posteriors(source, target)
        axes = plot_heat_map(
            pair["posteriors"].mean(axis=0),
            pair["source_tokens"],
            pair["target_tokens"],
            "posterior; dots are links",
            axes,
        )
        links = self.align_pair(source, target, symmetrize)
        rows = [row for row, _ in links]
        columns = [column for _, column in links]
        axes.scatter(columns, rows, s=22, color="white", edgecolors="black", linewidths=0.8)
        return axes.figure

    def evaluate(
        self,
        bitext: Pairs,
        gold: Links,
        symmetrize: LinkSelection = "auto",
        *,
        one_based: bool = False,
    ) -> LinkScores:
        """Aligns a bitext, and compares its first pairs with gold links.

        Args:
            bitext: The sentence pairs.
            gold: The gold links, as for `fastnlp.evaluate_links`.
            symmetrize: How links are selected, as in `align`.
            one_based: Whether the gold positions start at 1.

        Returns:
            The precision, the recall and the alignment error rate.
        """
        return evaluate_links(self.align(bitext, symmetrize), gold, one_based=one_based)

    def translations(
        self, word: str, k: int = 10, *, reverse: bool = False
    ) -> list[tuple[str, float]]:
        """Returns the most probable translations of a word.

        Args:
            word: A source word, or a target word if `reverse` is true.
            k: The maximum number of translations.
            reverse: Whether to translate from the target language.

        Returns:
            (word, probability) tuples, most probable first. An unknown word has none.
        """
        k = validate_int("k", k, 1)
        entries = self._native.extract_lexicon(bool(reverse), 0, word)[:k]
        return [(translation, probability) for _, translation, probability in entries]

    def lexicon(
        self, *, reverse: bool = False, min_probability: float = 0.01
    ) -> list[tuple[str, str, float]]:
        """Returns the translation table.

        Args:
            reverse: Whether to return (target, source, p(source | target)) instead.
            min_probability: Entries with a lower probability are omitted.

        Returns:
            (source, target, p(target | source)) tuples, grouped by their first word and sorted by
            decreasing probability.
        """
        min_probability = validate_float(
            "min_probability", min_probability, allow_zero=True, max_value=1
        )
        return self._native.extract_lexicon(bool(reverse), min_probability, None)

    def export(
        self, path: StrPath, format: str = "lexicon", **options: Unpack[_LexiconOptions]
    ) -> None:
        """Writes the translation table as tab-separated lines.

        Args:
            path: The output file.
            format: "lexicon", the only format.
            **options: The options of `lexicon`.

        Raises:
            ValueError: A word contains a tab or a line feed.
        """
        validate_choice("format", format, ("lexicon",))
        lines = [
            f"{word}\t{translation}\t{probability:.6g}\n"
            for word, translation, probability in self.lexicon(**options)
        ]
        if any(line.count("\t") + line.count("\n") != 3 for line in lines):
            raise ValueError(
                "a word has a tab or a line feed, which a lexicon file cannot represent"
            )
        _core.write_atomically(path, "".join(lines).encode())

    def expected_counts(
        self, bitext: Pairs, *, threads: int | None = None, progress: bool | None = None
    ) -> AlignmentCounts:
        """Runs the E-step, for the word pairs that are in the translation table.

        Args:
            bitext: The sentence pairs.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            Counts that can be merged with those of other pairs, and passed to `updated`.
        """
        return AlignmentCounts(
            self._native.compute_expected_counts(resolve_bitext(bitext), Job(threads, progress))
        )

    def updated(self, counts: AlignmentCounts) -> Self:
        """Runs the M-step.

        Args:
            counts: The result of this aligner's `expected_counts`.

        Returns:
            The aligner after one more iteration.

        Raises:
            ValueError: `counts` are empty, or were computed by another aligner.
        """
        return type(self)(self._native.reestimate(counts._native, Job(progress=False)))

    def __repr__(self) -> str:
        """Returns the name and the size of the model."""
        return "<Aligner: {}, {words:,} words in {pairs:,} pairs>".format(
            self.options["model"], **self._get_sizes()
        )

    @functools.cached_property
    def _default_decoding(self) -> LinkDecoding:
        return self._resolve_decoding(MODEL_DEFAULTS[self.options["model"]].symmetrize)

    def _resolve_decoding(self, symmetrize: LinkSelection) -> LinkDecoding:
        if not isinstance(symmetrize, str):
            return {"threshold": validate_float("symmetrize", symmetrize, max_value=1)}
        if validate_choice("symmetrize", symmetrize, ("auto", *SYMMETRIZATIONS)) == "auto":
            return self._default_decoding
        return {"symmetrize": symmetrize}

    def _compute_posteriors(self, source: Sentence, target: Sentence) -> PairPosteriors:
        pair = self._native.compute_posteriors(
            resolve_bitext([(source, target)]), Job(progress=False)
        )
        source_length = len(pair["source_tokens"])
        target_length = len(pair["target_tokens"])
        if not pair["posteriors"].size:
            raise ValueError(
                f"each side needs 1 to 1,000 tokens, not {source_length} and {target_length}"
            )
        pair["posteriors"] = pair["posteriors"].reshape(2, source_length, target_length)
        return pair

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": self._native.word_count, "pairs": self._native.count_word_pairs()}


class AlignmentCounts(Counts, kind="alignment-counts", native=_core.AlignmentCounts):
    """The result of `Aligner.expected_counts`.

    The merged counts of a bitext's shards equal the counts of the entire bitext exactly.

    Args:
        native: The counts in the extension module.
    """

    _export_advice = "export the aligner that these counts update"

    def __init__(self, native: _core.AlignmentCounts) -> None:
        self._native = native

    @classmethod
    def merge(cls, parts: Iterable[AlignmentCounts]) -> Self:
        """Adds counts. `a + b` merges two.

        Args:
            parts: Counts that one aligner computed.

        Returns:
            Their sum.

        Raises:
            ValueError: `parts` is empty, or comes from different aligners.
        """
        return cls(_core.AlignmentCounts.merge([part._native for part in parts]))

    @property
    def log_likelihoods(self) -> tuple[float, float]:
        """The mean log-likelihood of a target word, and of a source word."""
        return self._native.log_likelihoods

    def __repr__(self) -> str:
        """Returns the log-likelihoods."""
        return "<AlignmentCounts: log-likelihoods {:.4f} and {:.4f}>".format(*self.log_likelihoods)

    def _get_sizes(self) -> dict[str, Any]:
        return {"log_likelihoods": self.log_likelihoods}
