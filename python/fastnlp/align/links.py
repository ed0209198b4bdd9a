"""Links from any aligner: Pharaoh files, symmetrization, and evaluation against gold links."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _core
from .._internal.job import Job, emit_notice
from .._internal.typing import StrPath
from .._internal.validation import validate_choice
from ..bitext import Bitext, resolve_bitext
from ..corpus import Corpus
from ..messages import Message, Parameter
from .options import SYMMETRIZATIONS, Symmetrization

#: A zero-based source position and target position.
type Link = tuple[int, int]
#: A link and its posterior probability.
type ScoredLink = tuple[int, int, float]
#: A Pharaoh file, or the links of each sentence pair.
type Links = StrPath | Iterable[Iterable[Sequence[Any]]]

_LINK_PATTERN = re.compile(r"(\d{1,5})([-?pP])(\d{1,5})(?::[\d.]+)?")


@dataclass(frozen=True)
class LinkScores:
    """Scores of predicted links (Och and Ney 2003). A score whose denominator is 0 is NaN.

    Attributes:
        aer: The alignment error rate.
        precision: The fraction of the predicted links that are sure or possible gold links.
        recall: The fraction of the sure gold links that were predicted.
        pairs: The number of sentence pairs that were evaluated.
        links: The number of predicted links in those pairs.
    """

    aer: float
    precision: float
    recall: float
    pairs: int
    links: int


class _PairLinks(NamedTuple):
    sure: set[Link]
    #: Includes the sure links.
    possible: set[Link]


def _iter_pair_links(links: Links) -> Iterator[_PairLinks]:
    if not isinstance(links, str | os.PathLike):
        for row in links:
            sure = {(int(link[0]), int(link[1])) for link in row}
            yield _PairLinks(sure, sure)
        return
    for line_number, line in enumerate(Corpus(links, format="lines"), 1):
        sure = set()
        possible = set()
        for field in str(line).split():
            if not (match := _LINK_PATTERN.fullmatch(field)):
                raise _core.FormatError(
                    f"{links}, line {line_number}: {field!r:.60} is not a link such as 3-4 or 3?4"
                )
            possible.add(link := (int(match[1]), int(match[3])))
            if match[2] == "-":
                sure.add(link)
        yield _PairLinks(sure, possible)


def _to_zero_based(links: set[Link]) -> set[Link]:
    return {(source - 1, target - 1) for source, target in links}


def _divide_or_nan(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else math.nan


def read_links(path: StrPath) -> list[list[Link]]:
    """Reads a file of links in the Pharaoh format.

    Args:
        path: The file, with one line per sentence pair.

    Returns:
        The sorted sure and possible links of each line.

    Raises:
        FormatError: A field is not a link.
    """
    return [sorted(row.possible) for row in _iter_pair_links(path)]


def evaluate_links(links: Links, gold: Links, *, one_based: bool = False) -> LinkScores:
    """Compares predicted links with gold links.

    Args:
        links: A Pharaoh file, or the links of each pair. Only the first pairs are evaluated, as
            many as `gold` has.
        gold: The gold links. In a file, `3-4` is a sure link, and `3?4` or `3p4` is a possible one.
        one_based: Whether the gold positions start at 1.

    Returns:
        The precision, the recall and the alignment error rate.

    Raises:
        ValueError: `gold` is empty, or has more pairs than `links`.

    Examples:
        >>> import fastnlp
        >>> fastnlp.evaluate_links([[(0, 0), (1, 2)]], [[(0, 0), (1, 1)]]).aer
        0.5
    """
    gold_rows = list(_iter_pair_links(gold))
    # Blank lines at the end of a file are not pairs without links.
    while isinstance(gold, str | os.PathLike) and gold_rows and not gold_rows[-1].possible:
        gold_rows.pop()
    if one_based:
        gold_rows = [_PairLinks(*map(_to_zero_based, row)) for row in gold_rows]
    elif len(gold_rows) >= 20 and not any(0 in link for row in gold_rows for link in row.possible):
        emit_notice(
            Message(
                t"no gold link has position 0; if they start at 1, pass {Parameter('one_based')}"
            )
        )
    predicted = [row.possible for row in itertools.islice(_iter_pair_links(links), len(gold_rows))]
    if not gold_rows or len(predicted) < len(gold_rows):
        raise ValueError(
            f"there are links for {len(predicted)} pairs, and gold for {len(gold_rows)}"
        )
    predicted_count = sum(map(len, predicted))
    sure_count = sum(len(row.sure) for row in gold_rows)
    sure_matches = possible_matches = 0
    for predicted_links, row in zip(predicted, gold_rows, strict=True):
        sure_matches += len(predicted_links & row.sure)
        possible_matches += len(predicted_links & row.possible)
    return LinkScores(
        aer=1 - _divide_or_nan(sure_matches + possible_matches, predicted_count + sure_count),
        precision=_divide_or_nan(possible_matches, predicted_count),
        recall=_divide_or_nan(sure_matches, sure_count),
        pairs=len(gold_rows),
        links=predicted_count,
    )


def symmetrize(
    forward: Links, reverse: Links, method: Symmetrization = "grow-diag-final-and"
) -> list[list[Link]]:
    """Combines the links of two directions, as fast_align's `atools` does.

    Args:
        forward: A Pharaoh file, or the links of each pair.
        reverse: The links of the other direction, also with the source position first.
        method: "forward", "reverse", "intersection", "union", "grow-diag", "grow-diag-final" or
            "grow-diag-final-and".

    Returns:
        The sorted links of each pair.

    Raises:
        ValueError: The numbers of pairs differ, or a position is not from 0 to 65535.

    Examples:
        >>> import fastnlp
        >>> fastnlp.symmetrize([[(0, 0), (1, 1)]], [[(0, 0)]], "intersection")
        [[(0, 0)]]
    """
    validate_choice("method", method, SYMMETRIZATIONS)
    forward_rows = [list(row.possible) for row in _iter_pair_links(forward)]
    reverse_rows = [list(row.possible) for row in _iter_pair_links(reverse)]
    if len(forward_rows) != len(reverse_rows):
        raise ValueError(
            Message(
                t"{Parameter('forward', quoted=False)} has links for {len(forward_rows)} pairs, "
                t"and {Parameter('reverse', quoted=False)} for {len(reverse_rows)}"
            )
        )
    try:
        rows = zip(forward_rows, reverse_rows, strict=True)
        return [_core.symmetrize_links(*row, method) for row in rows]
    except OverflowError:
        raise ValueError("link positions must be from 0 to 65535") from None


def symmetrize_files(
    forward: StrPath,
    reverse: StrPath,
    output: StrPath,
    method: Symmetrization = "grow-diag-final-and",
    *,
    threads: int | None = None,
    progress: bool | None = None,
) -> None:
    """Combines two Pharaoh files into a third, in constant memory.

    Args:
        forward: The links of the forward direction.
        reverse: The links of the reverse direction, also with the source position first.
        output: The output file, which is compressed if its extension indicates it.
        method: The heuristic, as in `symmetrize`.
        threads: The number of threads. None means all cores.
        progress: Whether to show a progress bar. None shows one on a terminal.

    Raises:
        FormatError: A field is not a link, or the files have different numbers of lines.
    """
    validate_choice("method", method, SYMMETRIZATIONS)
    files = resolve_bitext(Bitext(forward, reverse))
    _core.symmetrize_files(files, method, output, Job(threads, progress))
