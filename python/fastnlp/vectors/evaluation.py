"""Benchmarks of word vectors. Questions with an unknown word are skipped, and counted."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._internal.arrays import FloatArray
from .._internal.search import NeighborIndex, normalize_rows
from .questions import Questions, read_analogies, read_similarities, read_synonyms

#: Returns the row of a word, or None if the word is unknown.
type WordLookup = Callable[[str], int | None]

#: The number of answers that are searched for one that is not a case variant of a question word.
_ANALOGY_CANDIDATES = 5


@dataclass(frozen=True)
class Correlation:
    """The correlation between cosines and human similarity scores.

    Attributes:
        spearman: The rank correlation over the covered pairs, or NaN if it is undefined.
        pearson: The linear correlation over the covered pairs, or NaN if it is undefined.
        covered: The number of pairs whose words are both known.
        total: The number of pairs.
        coverage: `covered` divided by `total`.
    """

    spearman: float
    pearson: float
    covered: int
    total: int
    coverage: float


@dataclass(frozen=True)
class Accuracy:
    """The accuracy on analogy or synonym questions.

    Attributes:
        accuracy: `correct` divided by `covered`, or NaN if no question is covered.
        correct: The number of correct answers.
        covered: The number of questions whose words are all known.
        total: The number of questions.
        coverage: `covered` divided by `total`.
        sections: For analogies, the result of each section by name.
    """

    accuracy: float
    correct: int
    covered: int
    total: int
    coverage: float
    sections: dict[str, Accuracy] = field(default_factory=dict, repr=False)


def _summarize_outcomes(
    outcomes: Sequence[bool], total: int, sections: dict[str, Accuracy] | None = None
) -> Accuracy:
    correct = sum(outcomes)
    covered = len(outcomes)
    accuracy = correct / covered if covered else math.nan
    return Accuracy(accuracy, correct, covered, total, covered / max(total, 1), sections or {})


def _find_all_rows(words: Sequence[str], find_row: WordLookup) -> list[int]:
    """Returns the row of each of `words`, or an empty list if any of them is unknown."""
    rows = [row for row in map(find_row, words) if row is not None]
    return rows if len(rows) == len(words) else []


def _compute_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns one-based ranks. Equal values get the mean of their ranks."""
    _, groups, group_sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(group_sizes) - (group_sizes - 1) / 2)[groups]


def _compute_pearson(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    is_defined = len(first) > 1 and np.ptp(first) > 0 and np.ptp(second) > 0
    return float(np.corrcoef(first, second)[0, 1]) if is_defined else math.nan


def score_similarities(
    questions: Questions, matrix: FloatArray, find_row: WordLookup
) -> Correlation:
    """Correlates the cosines of the rows of `matrix` with the scores in `questions`."""
    pairs = read_similarities(questions)
    covered = [
        (rows, pair.score) for pair in pairs if (rows := _find_all_rows(pair.words, find_row))
    ]
    first_units, second_units = (
        normalize_rows(matrix[[rows[side] for rows, _ in covered]]) for side in (0, 1)
    )
    cosines = np.einsum("ij,ij->i", first_units, second_units).astype(np.float64)
    scores = np.array([score for _, score in covered])
    return Correlation(
        spearman=_compute_pearson(_compute_ranks(cosines), _compute_ranks(scores)),
        pearson=_compute_pearson(cosines, scores),
        covered=len(covered),
        total=len(pairs),
        coverage=len(covered) / len(pairs),
    )


def score_synonyms(questions: Questions, matrix: FloatArray, find_row: WordLookup) -> Accuracy:
    """Counts the questions whose synonym has a higher cosine than every other choice."""
    word_lists = read_synonyms(questions)
    outcomes = []
    for words in word_lists:
        if rows := _find_all_rows(words, find_row):
            units = normalize_rows(matrix[rows])
            cosines = np.einsum("ij,j->i", units[1:], units[0])
            outcomes.append(bool(cosines[0] > cosines[1:].max()))
    return _summarize_outcomes(outcomes, len(word_lists))


def score_analogies(
    questions: Questions,
    index: NeighborIndex,
    find_row: WordLookup,
    vocabulary: Sequence[str],
    is_multiplicative: bool,
) -> Accuracy:
    """Answers each question with the best word that is not a case variant of its other words."""
    sections = read_analogies(questions)
    covered_by_section = {
        name: [rows for words in section if (rows := _find_all_rows(words, find_row))]
        for name, section in sections.items()
    }
    covered = list(itertools.chain(*covered_by_section.values()))
    triples = [rows[:3] for rows in covered]
    results = index.solve_analogies(
        triples, _ANALOGY_CANDIDATES, len(vocabulary), is_multiplicative
    )
    outcomes = []
    for (*triple, expected), result in zip(covered, results, strict=True):
        candidates = (find_row(vocabulary[row]) for row, _ in result)
        outcomes.append(next((row for row in candidates if row not in triple), None) == expected)
    remaining = iter(outcomes)
    section_scores = {
        name: _summarize_outcomes(
            list(itertools.islice(remaining, len(section))), len(sections[name])
        )
        for name, section in covered_by_section.items()
    }
    return _summarize_outcomes(outcomes, sum(map(len, sections.values())), section_scores)
