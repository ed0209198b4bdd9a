"""First-order hidden Markov models."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

from .. import _core
from .._internal.distributed import map_reduce_shards, split_into_shards
from .._internal.job import Job
from .._internal.sources import Source, resolve_corpus, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_float, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..messages import Message, Parameter
from ..model import Counts
from .lattice import BatchLattice, Lattice, SingleLattice
from .sentences import Column, SentenceFormat, Sentences, SentenceSource
from .sequences import flatten_ids
from .tagger import Tagger

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from .._core._tag import BaumWelchOptions, ProbabilityTables

_DEFAULT_STATE_COUNT = 45
# The rows of the native emission table are padded to a multiple of this many states.
_ROW_ALIGNMENT = 16


class HMM(Tagger, kind="hmm", native=_core.Hmm):
    """A first-order hidden Markov model whose states are tags.

    A trained model scores an unknown word by its shape and its suffix.

    Examples:
        >>> import fastnlp
        >>> tagged = [[("the", "DET"), ("dog", "NOUN")], [("a", "DET"), ("cat", "NOUN")]]
        >>> fastnlp.HMM.train(tagged).tag("the cat")
        ['DET', 'NOUN']
    """

    _native: _core.Hmm
    _export_advice = "read its start, transitions and emissions"

    @classmethod
    def from_tables(
        cls,
        start: ArrayLike,
        transitions: ArrayLike,
        emissions: ArrayLike,
        *,
        labels: Iterable[str] | None = None,
        vocabulary: Iterable[str] | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
    ) -> Self:
        """Creates a model from probabilities.

        The model maps an unknown word to `<unk>` if that is in `vocabulary`, and otherwise raises
        an error.

        Args:
            start: The probability of starting in each state.
            transitions: A row per source state and a column per destination state.
            emissions: A row per state and a column per word.
            labels: The names of the states. None selects "0", "1" and so on.
            vocabulary: The words. None selects "0", "1" and so on.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.

        Returns:
            The model.

        Raises:
            ValueError: The shapes or the names do not match, or a row does not sum to 1.
        """
        import numpy as np

        state_count = validate_int("the number of states", np.size(start), 1, _core.MAX_LABELS)
        word_count = np.shape(emissions)[-1] if np.ndim(emissions) else 0
        tables: ProbabilityTables = {
            "start": _validate_probabilities("start", start, (state_count,)),
            "transitions": _validate_probabilities(
                "transitions", transitions, (state_count, state_count)
            ).ravel(),
            "emissions": _validate_probabilities(
                "emissions", emissions, (state_count, word_count)
            ).T.ravel(),
        }
        return cls(
            _core.Hmm.from_tables(
                _validate_names("labels", labels, state_count),
                _validate_names("vocabulary", vocabulary, word_count),
                make_preprocessor(tokenizer, lowercase),
                tables,
            )
        )

    @classmethod
    def train(
        cls,
        tagged: Sentences,
        tags: Iterable[Sequence[str]] | None = None,
        *,
        smoothing: float = 0.2,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Estimates a model from the counts of a tagged corpus.

        Args:
            tagged: Files, sentences of `(word, ..., tag)` tuples, or untagged sentences if `tags`
                is passed. A `str` is a path.
            tags: The tags of each sentence, or None if `tagged` contains them.
            smoothing: The total pseudocount that is added to each word, and to each state's
                transitions. With 0, the model has relative frequencies and no unknown words.
            columns: The word's column, by name or zero-based index. None detects it.
            target: The column of the tags. A negative index counts from the end. None selects the
                last column, or UPOS in CoNLL-U.
            format: "conll", "conllu", "slash" or "text". None detects the format of each file from
                its first lines.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.
            memory: The memory budget, in bytes or as a size such as "4GB". None allows half of the
                physical memory.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The trained model.

        Raises:
            FormatError: A file is malformed.
            ValueError: The corpus is empty, an option is invalid, or `memory` is too small.
        """
        smoothing = validate_float("smoothing", smoothing, allow_zero=True, max_value=1e6)
        native_input = SentenceSource.from_argument(tagged, "train").to_native(
            "train", tags=tags, columns=columns, target=target, format=format
        )
        job = Job(threads, progress, memory)
        return cls(
            _core.Hmm.train(native_input, make_preprocessor(tokenizer, lowercase), smoothing, job)
        )

    @classmethod
    def train_unsupervised(
        cls,
        source: Source,
        *,
        states: int | None = None,
        iterations: int = 10,
        base: HMM | None = None,
        prior: float = 1,
        smoothing: float = 0.2,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        seed: int = 0,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains a model on untagged text with the Baum-Welch algorithm.

        Args:
            source: The corpus, with one sentence per record. A `str` is a path.
            states: The number of states, from 1 to 4,096. None selects 45, or those of `base`.
            iterations: The number of EM iterations.
            base: The initial model, which also determines the states and the preprocessing. Its
                vocabulary is extended with the new words. None selects a random initialization.
            prior: The multiple of the initial model's counts that each M-step adds. 0 is plain EM,
                in which a state that is never visited keeps its probabilities.
            smoothing: As in `train`. It is applied after the last iteration, unless `base` is set.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.
            seed: The seed of the random initialization.
            memory: The memory budget, in bytes or as a size such as "4GB". None allows half of the
                physical memory.
            temp_dir: The directory for the part of the corpus that exceeds `memory`. None selects
                the system's temporary directory.
            executor: Runs the E-step of each file of `source`. None runs it in this process.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The trained model.

        Raises:
            ValueError: The corpus is empty, an option is invalid, `memory` is too small, or the
                initial model gives every sentence a probability of 0.
            TypeError: `base` is not an HMM.
        """
        if base is not None and not isinstance(base, HMM):
            raise TypeError(Message(t"{Parameter('base')} must be an HMM, not {base!r}"))
        if base is not None and (states, tokenizer, lowercase) != (None, "whitespace", False):
            raise ValueError(
                Message(
                    t"{Parameter('base')} determines {Parameter('states')}, "
                    t"{Parameter('tokenizer')} and {Parameter('lowercase')}; omit them"
                )
            )
        states = _DEFAULT_STATE_COUNT if states is None else states
        options: BaumWelchOptions = {
            "state_count": validate_int("states", states, 1, _core.MAX_LABELS),
            "iterations": validate_int("iterations", iterations, 1, 1_000_000),
            "prior": validate_float("prior", prior, allow_zero=True, max_value=1e9),
            "smoothing": validate_float("smoothing", smoothing, allow_zero=True, max_value=1e6),
            "seed": validate_int("seed", seed, 0),
        }
        shards = [] if executor is None else split_into_shards(source)

        def run_distributed_e_step(archive: _core.ModelArchive) -> _core.ModelArchive:
            assert executor is not None
            model = cls._from_archive(archive)
            count_shard = functools.partial(model.expected_counts, threads=threads, progress=False)
            counts = map_reduce_shards(
                executor, count_shard, shards, HmmCounts.merge, Job(1, progress)
            )
            return counts._to_archive()

        return cls(
            _core.Hmm.train_unsupervised(
                resolve_training_corpus(source),
                make_preprocessor(tokenizer, lowercase),
                None if base is None else base._native,
                options,
                run_distributed_e_step if shards else None,
                Job(threads, progress, memory, temp_dir),
            )
        )

    @functools.cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The words, in the order of the columns of `emissions`."""
        return tuple(self._native.get_words())

    @property
    def start(self) -> NDArray[np.float64]:
        """The probability of starting in each state."""
        return _to_probabilities(self._tagger.get_start_scores())

    @property
    def transitions(self) -> NDArray[np.float64]:
        """The transition probabilities, with a row per source and a column per destination."""
        return _to_probabilities(self._tagger.get_transition_scores().reshape(len(self.labels), -1))

    @property
    def emissions(self) -> NDArray[np.float64]:
        """The emission probabilities, with a row per state and a column per word of `vocabulary`.

        The difference between 1 and the sum of a row is the probability of unknown words.
        """
        import numpy as np

        state_count = len(self.labels)
        row_width = state_count + -state_count % _ROW_ALIGNMENT
        table = np.asarray(self._native.get_emissions()).reshape(-1, row_width)
        return _to_probabilities(table[: len(self.vocabulary), :state_count].T)

    @property
    def history(self) -> list[float]:
        """The mean log-likelihood per token at the start of each Baum-Welch iteration."""
        return list(self.options["history"])

    @overload  # type: ignore[override]
    def lattice(  # type: ignore[overload-overlap]
        self, sentences: str, *, threads: int | None = None, progress: bool | None = None
    ) -> SingleLattice: ...
    @overload
    def lattice(
        self,
        sentences: NDArray[np.integer],
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Lattice: ...
    @overload
    def lattice(
        self, sentences: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> BatchLattice: ...
    def lattice(
        self, sentences: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> Lattice:
        """Builds the lattice of state scores, for sentences or for word ids.

        Args:
            sentences: Sentences as for `Tagger.lattice`, or indices into `vocabulary` as an integer
                array or a `Ragged`.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            A lattice whose labels are indices into `labels`. It holds one sequence for a `str` or
            a one-dimensional array, and otherwise a batch.

        Raises:
            ValueError: A word id is out of range, or a word is unknown and has no fallback.
        """
        if not _is_integer_array(sentences):
            return super().lattice(sentences, threads=threads, progress=progress)
        word_ids, offsets, is_single = flatten_ids("word ids", sentences, 0, self._word_count - 1)
        return Lattice._from_native(
            self._native.build_lattice_from_ids(word_ids, offsets), is_single, threads
        )

    @overload
    def log_prob(  # type: ignore[overload-overlap]
        self, text: str, *, threads: int | None = None, progress: bool | None = None
    ) -> float: ...
    @overload
    def log_prob(  # type: ignore[overload-overlap]
        self, text: NDArray[np.integer], *, threads: int | None = None, progress: bool | None = None
    ) -> float | NDArray[np.float64]: ...
    @overload
    def log_prob(
        self, text: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> NDArray[np.float64]: ...
    def log_prob(
        self, text: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> float | NDArray[np.float64]:
        """Computes the natural logarithm of the probability of sentences, given their lengths.

        An unknown word has the probability of its entire class of unknown words.

        Args:
            text: One text, sentences or word ids, as for `lattice`.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            A float for a `str` or a one-dimensional array, and otherwise an array with an element
            per sentence.

        Raises:
            ValueError: A word id is out of range, or a word is unknown and has no fallback.
        """
        return self.lattice(text, threads=threads, progress=progress).log_partition()

    def sample(self, length: int = 20, *, seed: int | None = None) -> list[tuple[str, str]]:
        """Samples a sentence from the model.

        Args:
            length: The number of tokens.
            seed: The random seed. None gives a different sample on each call.

        Returns:
            A pair of a word and a tag per token. An unknown word is `<unk>`.
        """
        import numpy as np

        rng = np.random.default_rng(None if seed is None else validate_int("seed", seed, 0))
        # The last row is the start distribution, which the initial state -1 selects.
        cumulative = np.cumsum([*self.transitions, self.start], axis=1)
        transition_cdfs = (cumulative / cumulative[:, -1:]).tolist()
        states = [-1]
        for uniform in rng.random(validate_int("length", length, 0)).tolist():
            states.append(bisect.bisect(transition_cdfs[states[-1]], uniform))
        path = np.array(states[1:])
        word_ids = np.zeros(length, int)
        for state, emission_cdf in enumerate(np.cumsum(self.emissions, axis=1)):
            # A total within rounding error of 1 leaves no probability for unknown words.
            total = emission_cdf[-1] if emission_cdf[-1] > 1 - 1e-5 else 1
            is_in_state = path == state
            word_ids[is_in_state] = emission_cdf.searchsorted(
                total * rng.random(is_in_state.sum()), "right"
            )
        words = (*self.vocabulary, "<unk>")
        return [
            (words[word_id], self.labels[state])
            for word_id, state in zip(word_ids, path, strict=True)
        ]

    def expected_counts(
        self, source: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> HmmCounts:
        """Runs the E-step of Baum-Welch, in constant memory.

        Args:
            source: The corpus, with one sentence per record. A `str` is a path.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The expected counts. Sentences with probability 0 are skipped, with a notice.
        """
        sentences = SentenceSource([("the text", resolve_corpus(source))], is_plain_text=True)
        return HmmCounts(
            self._native.compute_expected_counts(sentences.to_native("tag"), Job(threads, progress))
        )

    def updated(self, counts: HmmCounts, *, prior: float = 1) -> Self:
        """Runs the M-step of Baum-Welch.

        Args:
            counts: The expected counts under this model, or under a model updated from it.
            prior: The multiple of this model's counts that is added to `counts`.

        Returns:
            A new model.

        Raises:
            ValueError: `counts` comes from a model with other words or states.
        """
        prior = validate_float("prior", prior, allow_zero=True, max_value=1e9)
        return type(self)(self._native.run_m_step(counts._native, prior))

    def __repr__(self) -> str:
        """Returns the numbers of states and words."""
        return "<HMM of {states} states and {words:,} words>".format(**self._get_sizes())

    @functools.cached_property
    def _word_count(self) -> int:
        return int(self.options["words"])

    def _get_sizes(self) -> dict[str, Any]:
        return {"states": len(self.labels), "words": self._word_count}


class HmmCounts(Counts, kind="hmm-counts", native=_core.HmmCounts):
    """The expected counts of a corpus under one HMM.

    The merged counts of the shards of a corpus equal the counts of the corpus, up to rounding.

    Args:
        native: The extension's counts. Use `HMM.expected_counts` or `fastnlp.load` instead.
    """

    _export_advice = "no other tool reads these counts, so use save"

    def __init__(self, native: _core.HmmCounts) -> None:
        self._native = native

    @classmethod
    def merge(cls, parts: Iterable[HmmCounts]) -> Self:
        """Sums counts. `a + b` does the same for two.

        Args:
            parts: Counts from models with the same words and states.

        Returns:
            The sum.

        Raises:
            ValueError: `parts` is empty, or its elements are incompatible.
        """
        return cls(_core.HmmCounts.merge([part._native for part in parts]))

    @property
    def log_likelihood(self) -> float:
        """The mean log-likelihood per token, in nats."""
        return self._native.mean_log_likelihood

    def __repr__(self) -> str:
        """Returns the log-likelihood."""
        return f"<HmmCounts: log-likelihood {self.log_likelihood:.4f}>"

    def _get_sizes(self) -> dict[str, Any]:
        return {"log_likelihood": self.log_likelihood}


def _is_integer_array(value: object) -> bool:
    """Returns whether `value` is an array or a `Ragged` of integers, without importing NumPy."""
    dtype = getattr(getattr(value, "values", value), "dtype", None)
    return getattr(dtype, "kind", None) in ("i", "u")


def _to_probabilities(log_probs: NDArray[np.float32]) -> NDArray[np.float64]:
    import numpy as np

    return np.asarray(np.exp(log_probs, dtype=float))


def _validate_probabilities(
    name: str, values: ArrayLike, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """Returns `values` as an array of `shape` whose rows are distributions."""
    import numpy as np

    table = np.asarray(values, float)
    parameter = Parameter(name, quoted=False)
    if table.shape != shape:
        raise ValueError(Message(t"{parameter} must have shape {shape}, not {table.shape}"))
    if not ((table >= 0).all() and np.allclose(table.sum(axis=-1), 1, atol=1e-3)):
        raise ValueError(Message(t"each row of {parameter} must be probabilities that sum to 1"))
    return table.astype(np.float32)


def _validate_names(parameter: str, names: Iterable[str] | None, count: int) -> list[str]:
    """Returns `count` distinct names. They default to the decimal indices."""
    result = list(map(str, range(count) if names is None else names))
    if len(result) != count or len(set(result)) != count:
        raise ValueError(
            Message(
                t"{Parameter(parameter)} must be {count} different names to match the tables, "
                t"but has {len(result)}, of which {len(set(result))} are distinct"
            )
        )
    return result
