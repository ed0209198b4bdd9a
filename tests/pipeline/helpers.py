"""Data and readers that the pipeline tests share."""

import gzip
import json

SENTENCE_PAIRS = [
    ("the cat", "le chat"),
    ("the dog", "le chien"),
    ("a cat", "un chat"),
    ("a dog", "un chien"),
]


def read_jsonl(path):
    """Returns the records of a file, or of all files under a directory in order of path."""
    paths = (
        sorted(child for child in path.rglob("*") if child.is_file()) if path.is_dir() else [path]
    )
    contents = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in paths
    )
    return [json.loads(line) for data in contents for line in data.splitlines()]


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)
