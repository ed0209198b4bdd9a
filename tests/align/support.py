"""Data and helpers that the alignment tests share."""

from pathlib import Path

#: Includes a blank pair and a pair with an empty side.
PAIRS = [
    ("the house", "das haus"),
    ("", ""),
    ("the book", "das buch"),
    ("a book", ""),
    ("a café", "ein café"),
]


def write_local_file(name, contents):
    """Writes a file in the working directory, and returns its name."""
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name
