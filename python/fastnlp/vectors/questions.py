"""Parsers for the data sets that word vectors are evaluated on."""

import csv
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._core import FormatError
from .._internal.job import emit_notice
from .._internal.typing import StrPath
from ..corpus import Corpus

#: A file, or its rows as sequences of fields.
type Questions = StrPath | Iterable[Sequence[Any]]

_MAX_HEADER_LINES = 5


class ScoredPair(NamedTuple):
    """Two words and a human rating of their similarity."""

    words: Sequence[str]
    score: float


def _split_fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is not None and line.count('"') > 1:
        fields = next(csv.reader([line], delimiter=delimiter))
    else:
        fields = line.split(delimiter)
    return [field.strip() for field in fields if field.strip()]


def _read_fields(path: StrPath) -> list[tuple[int, list[str]]]:
    """Returns the line number and the fields of each line that is not empty or a comment."""
    lines = {
        line_number: line
        for line_number, line in enumerate(map(str, Corpus(path, format="lines")), 1)
        if line.strip("\t,; ") and not line.startswith("#")
    }

    def is_in_most_lines(character: str) -> bool:
        return 2 * sum(character in line for line in lines.values()) > len(lines)

    delimiter = next(filter(is_in_most_lines, "\t;,"), None)
    rows = [(line_number, _split_fields(line, delimiter)) for line_number, line in lines.items()]
    # A first column of increasing integers is a table's row index, not a word.
    indices = [int(fields[0]) for _, fields in rows if fields and fields[0].isdecimal()]
    if len(indices) > max(2, len(rows) / 2) and indices == sorted(set(indices)):
        return [
            (line_number, fields[1:] if fields[0].isdecimal() else fields)
            for line_number, fields in rows
            if fields
        ]
    return rows


def _parse_rows[Row](
    questions: Questions, parse_row: Callable[[Sequence[Any]], Row | None], expected: str
) -> list[Row]:
    """Parses every row, apart from header lines. `expected` describes a row for error messages."""
    path = questions if isinstance(questions, str | os.PathLike) else None
    numbered_rows = enumerate(questions) if path is None else _read_fields(path)  # type: ignore[arg-type]
    rows: list[Row] = []
    for index, (number, fields) in enumerate(numbered_rows):
        if not isinstance(fields, str) and (row := parse_row(fields)) is not None:
            rows.append(row)
        elif path is None:
            raise ValueError(f"row {number} is {fields!r}, not {expected}")
        elif rows or index >= _MAX_HEADER_LINES:
            raise FormatError(f"{path}, line {number}: expected {expected}, not {fields!r:.80}")
        else:
            emit_notice(f"{path}, line {number} is skipped as a header: {fields!r:.80}")
    if not rows:
        raise FormatError(f"{path or 'the list'} has no row with {expected}")
    return rows


def _parse_score(field: object) -> float:
    """Accepts a decimal comma. Returns NaN if `field` is not a number."""
    try:
        return float(str(field).replace(",", "."))
    except ValueError:
        return math.nan


def read_similarities(questions: Questions) -> list[ScoredPair]:
    """Reads two words, and the first number after them, from each row."""

    def parse_row(fields: Sequence[Any]) -> ScoredPair | None:
        score = next(filter(math.isfinite, map(_parse_score, fields[2:])), None)
        return None if score is None else ScoredPair(fields[:2], score)

    return _parse_rows(questions, parse_row, "two words and a score")


def read_analogies(questions: Questions) -> dict[str, list[Sequence[str]]]:
    """Groups rows of four words by their `: section` line. Rows before any are in section ""."""

    def parse_row(fields: Sequence[Any]) -> Sequence[str] | str | None:
        if fields and fields[0].startswith(":") and (len(fields) != 4 or fields[0] == ":"):
            return " ".join(fields)[1:].strip()
        return fields if len(fields) == 4 else None

    sections: dict[str, list[Sequence[str]]] = {}
    section_name = ""
    for row in _parse_rows(questions, parse_row, "four words"):
        if isinstance(row, str):
            section_name = row
        else:
            sections.setdefault(section_name, []).append(row)
    return sections


def read_synonyms(questions: Questions) -> list[Sequence[str]]:
    """Reads a word, its synonym and the wrong choices from each row."""
    expected = "a word, its synonym and other choices"
    return _parse_rows(questions, lambda fields: fields if len(fields) > 2 else None, expected)
