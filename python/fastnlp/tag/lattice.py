"""Viterbi, k-best and forward-backward algorithms over arrays of scores."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

from .. import _core
from .._internal.job import Job
from .._internal.validation import validate_int
from ..messages import Message, Parameter
from .sequences import flatten_ids, flatten_sequences

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from .._core._tag import ChainScores
    from ..ragged import Ragged

#: The lattice of one sequence.
type SingleLattice = Lattice[NDArray[np.int32], float, NDArray[np.float32]]
#: The lattice of a batch of sequences.
type BatchLattice = Lattice[Ragged[np.int32], NDArray[np.float64], Ragged[np.float32]]
type _ScoredPaths = list[Decoded[NDArray[np.int32], float]]


class Decoded[Labels, Score](NamedTuple):
    """A path through a lattice, or one path per sequence of a batch.

    Attributes:
        labels: The label of each step: an array, or for a batch a `Ragged`.
        score: The log score of the path: a float, or for a batch an array.
    """

    labels: Labels
    score: Score


class Lattice[Labels = Any, Score = Any, Marginals = Any]:
    """The log scores of the labels of one sequence, or of a batch of sequences.

    The score of a path is the sum of its label and transition scores, and minus infinity forbids a
    label or a transition. A sequence without a valid path has labels of -1, marginals of 0, and a
    score of minus infinity. The type parameters are the types of the results, which differ between
    one sequence and a batch.

    Args:
        scores: A row per step and a column per label. A batch is a list or a `Ragged` of such
            arrays, their concatenation with `lengths`, or a padded three-dimensional array.
        transitions: A row per source label and a column per destination label.
        start: The scores that are added at the first step. None adds nothing.
        end: The scores that are added at the last step. None adds nothing.
        lengths: The number of steps of each sequence of a concatenated or padded batch.
        threads: The number of threads. None uses all available cores.

    Raises:
        ValueError: The shapes do not match, there are more than 4,096 labels, or a score is NaN or
            positive infinity.

    Examples:
        >>> import fastnlp
        >>> lattice = fastnlp.Lattice([[2, 0], [0, 1]], transitions=[[0, -5], [0, 0]])
        >>> labels, score = lattice.viterbi()
        >>> labels.tolist(), score
        ([0, 0], 2.0)
    """

    @overload
    def __init__(
        self: BatchLattice,
        scores: Ragged[Any],
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: None = None,
        threads: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: BatchLattice,
        scores: ArrayLike,
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: ArrayLike,
        threads: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        scores: ArrayLike,
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: None = None,
        threads: int | None = None,
    ) -> None: ...
    def __init__(
        self,
        scores: ArrayLike | Ragged[Any],
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        threads: int | None = None,
    ) -> None:
        import numpy as np

        values, offsets, self._is_single = flatten_sequences(scores, lengths, 2)
        label_count = values.shape[1]
        chain: ChainScores = {
            "start": _validate_scores("start", start, (label_count,)),
            "transitions": _validate_scores("transitions", transitions, (label_count, label_count)),
            "end": _validate_scores("end", end, (label_count,)),
        }
        flat_scores = np.ascontiguousarray(values, "f4" if values.dtype == "f4" else "f8").ravel()
        self._threads = threads
        self._native = _core.Lattice(flat_scores, chain, offsets, self._make_job())

    @classmethod
    def _from_native(cls, native: _core.Lattice, is_single: bool, threads: int | None) -> Self:
        lattice = cls.__new__(cls)
        lattice._native = native
        lattice._is_single = is_single
        lattice._threads = threads
        return lattice

    def viterbi(self) -> Decoded[Labels, Score]:
        """Finds the best path. Ties select the lower label, starting from the last step.

        Returns:
            The labels and the score of the path.
        """
        paths = self._native.decode_viterbi(self._make_job())
        return Decoded(self._wrap_step_values(paths["labels"]), self._wrap_scores(paths["scores"]))

    @overload
    def k_best(self: SingleLattice, k: int) -> _ScoredPaths: ...
    @overload
    def k_best(self: BatchLattice, k: int) -> list[_ScoredPaths]: ...
    def k_best(self, k: int) -> _ScoredPaths | list[_ScoredPaths]:
        """Finds the best paths.

        Args:
            k: The maximum number of paths per sequence, from 1 to 1,000,000.

        Returns:
            A list of `Decoded`, best first. For a batch, a list of such lists.

        Raises:
            ValueError: `k` is out of range.
        """
        sequences = self._native.decode_k_best(validate_int("k", k, 1, 1_000_000), self._make_job())
        results = [[Decoded(labels, score) for labels, score in paths] for paths in sequences]
        return results[0] if self._is_single else results

    def log_partition(self) -> Score:
        """Computes the logarithm of the sum of `exp(score)` over all paths.

        Returns:
            A float, or for a batch an array with an element per sequence.
        """
        return self._wrap_scores(self._native.compute_log_partitions(self._make_job()))

    def marginals(self) -> Marginals:
        """Computes the probability of each label at each step.

        Returns:
            An array with a row per step and a column per label, or for a batch a `Ragged` of them.
        """
        values = self._native.compute_marginals(self._make_job())
        marginals: Marginals = self._wrap_step_values(values.reshape(-1, self._native.label_count))
        return marginals

    def posterior_decode(self) -> Labels:
        """Finds the most probable label of each step. The resulting path may be forbidden.

        Returns:
            An array with a label per step, or for a batch a `Ragged`.
        """
        labels: Labels = self._wrap_step_values(self._native.decode_posterior(self._make_job()))
        return labels

    def fixed(self, labels: ArrayLike | Ragged[Any]) -> Self:
        """Constrains the labels of some steps.

        Args:
            labels: The required label of each step, or -1 for an unconstrained step. For a batch,
                a list of such sequences, a `Ragged`, or their concatenation.

        Returns:
            A new lattice that has only the paths which satisfy the constraints.

        Raises:
            ValueError: A label is out of range, or the lengths do not match the lattice.
        """
        import numpy as np

        parameter = Parameter("labels", quoted=False)
        values, offsets, is_single = flatten_ids(
            parameter, labels, -1, self._native.label_count - 1
        )
        if not is_single and not np.array_equal(offsets, self._offsets):
            raise ValueError(
                Message(t"the fixed {parameter} and the sequences have different lengths")
            )
        return self._from_native(
            self._native.with_fixed_labels(values), self._is_single, self._threads
        )

    def __repr__(self) -> str:
        """Returns the numbers of sequences, steps and labels."""
        sequences = "" if self._is_single else f"{len(self._offsets) - 1:,} sequences, "
        return f"<Lattice of {sequences}{self._offsets[-1]:,} steps by {self._native.label_count}>"

    @functools.cached_property
    def _offsets(self) -> NDArray[np.uintp]:
        return self._native.get_offsets()

    def _make_job(self) -> Job:
        return Job(self._threads, False)

    def _wrap_step_values(self, values: NDArray[Any]) -> Any:
        """Returns `values`, which has a row per step, as a `Ragged` if this is a batch."""
        from ..ragged import Ragged

        return values if self._is_single else Ragged(values, self._offsets)

    def _wrap_scores(self, scores: NDArray[np.float64]) -> Score:
        """Returns the array of `scores` for a batch, and its only element otherwise."""
        return float(scores[0]) if self._is_single else scores  # type: ignore[return-value]


def _validate_scores(
    name: str, scores: ArrayLike | None, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """Returns `scores`, which must have `shape`, as a flat array. None gives zeros."""
    import numpy as np

    with np.errstate(over="ignore"):
        values = np.zeros(shape, "f4") if scores is None else np.asarray(scores, "f4")
    parameter = Parameter(name, quoted=False)
    if values.shape != shape:
        raise ValueError(Message(t"{parameter} must have shape {shape}, not {values.shape}"))
    if not (values < np.inf).all():
        raise ValueError(
            Message(t"{parameter} must be finite or minus infinity, not NaN or infinity")
        )
    return values.ravel()
