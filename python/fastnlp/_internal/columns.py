"""Selection of the table column or JSON field that holds the text or the label by default."""

import csv
import json
from collections.abc import Collection
from pathlib import Path

from ..messages import Message, Parameter

#: The conventional column names for each role. The first name takes precedence over the others.
_KNOWN_NAMES = {
    "text": ("text", "sentence", "review", "content", "body", "message", "comment", "tweet"),
    "label": ("label", "labels", "class", "category", "sentiment", "target", "topic", "language"),
}
_HEADER_SEARCH_ROWS = 20

#: Maps "text" and "label" to the candidate columns of a file. A role without any is absent.
type KnownColumns = dict[str, list[str]]


def _match_known_names(cells: Collection[str]) -> KnownColumns:
    return {
        role: [names[0]] if names[0] in cells else [name for name in names if name in cells]
        for role, names in _KNOWN_NAMES.items()
        if set(names) & set(cells)
    }


def _split_cells(line: str, separator: str) -> list[str]:
    """Returns the non-empty cells of `line`, without surrounding whitespace."""
    row = next(csv.reader([line[:10_000].replace("\r", "")], delimiter=separator), [])
    return list(filter(None, map(str.strip, row)))


def _find_in_json(line: str) -> KnownColumns:
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        return {}
    return _match_known_names(record) if isinstance(record, dict) else {}


def _find_in_table(lines: list[str], separators: str) -> KnownColumns:
    follows_only_titles = True
    for index, line in enumerate(lines):
        candidates = [_split_cells(line, separator) for separator in separators]
        cells = next((cells for cells in candidates if len(cells) > 1), candidates[0])
        columns = _match_known_names(cells)
        # A known name can also occur as a value. So a row with a name for only one role is a
        # header only if every row before it is a title, which has fewer than two cells.
        is_header = len(columns) == len(_KNOWN_NAMES) or (
            follows_only_titles and (index == 0 or len(cells) > 1 or "text" in cells)
        )
        if columns and is_header and not any(map(str.isdecimal, cells)):
            return columns
        follows_only_titles &= len(cells) < 2
        if "text" in cells:
            break
    return {}


def find_known_columns(head: str, format: str) -> KnownColumns:
    """Returns the conventionally named columns in the header or first JSON object of `head`."""
    lines = head.lower().lstrip().split("\n", _HEADER_SEARCH_ROWS)[:_HEADER_SEARCH_ROWS]
    if format == "jsonl":
        return _find_in_json(lines[0])
    return _find_in_table(lines, "\t,;|" if format == "tsv" else ",;\t|")


def select_column_name(role: str, columns: KnownColumns, path: Path) -> str:
    """Returns the only candidate for `role` in `columns`, or `role` itself if there is none."""
    names = columns.get(role, [role])
    if len(names) > 1:
        parameter = Parameter("field" if role == "text" else role)
        raise ValueError(
            Message(t"{path} has both {names[0]!r} and {names[1]!r}; choose with {parameter}")
        )
    return names[0]
