"""A bitext in two columns of a table or of JSONL."""

import csv
import io
import json

import pytest

from fastnlp import Aligner, Bitext, Corpus

HEADER = ["ID", "en", "fr"]
ROWS = [
    ["1", "the cat", "le chat"],
    ["2", "the cat", "un chien"],
    ['3, "4"\n5', "a dog", "un chien"],
]


def format_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def test_columns_are_selected_by_name_or_index(write_file):
    pairs = [(english, french) for _, english, french in ROWS]
    aligner = Aligner.train([*pairs, ("the dog", "le chien")] * 9)
    expected = aligner.align(pairs)
    jsonl = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS)
    for path in (
        write_file(format_csv([HEADER, *ROWS], ";"), "a.csv"),
        write_file(jsonl, "a.jsonl"),
    ):
        assert aligner.align(Bitext(path, columns=("en", "fr"))) == expected
        with pytest.raises(ValueError, match="`columns`"):
            aligner.align(path)
    assert aligner.align(Bitext(write_file(format_csv(ROWS), "b.csv"), columns=(1, 2))) == expected
    with pytest.raises(ValueError, match=r"its own .?encoding"):
        Bitext(Corpus(path), Corpus(path), encoding="latin1")
