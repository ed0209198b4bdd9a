"""Pipelines over CSV and TSV."""

import csv
import gzip
import io

import pytest

from fastnlp import Corpus, Notice, Pipeline
from fastnlp.pipeline import Alignment, Label
from tests.pipeline.helpers import SENTENCE_PAIRS, read_jsonl

HEADER = ["ID", "en", "fr"]
ROWS = [
    ["1", "the cat", "le chat"],
    ["2", "the cat", "un chien"],
    ['3, "4"\n5', "a dog", "un chien"],
]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("limits", [{"at_least": -2}, {"percentile": (34, 100)}])
def test_a_filtered_table_gains_columns(
    aligner, language_classifier, write_file, tmp_path, delimiter, limits
):
    rows = [["Title"], HEADER, *ROWS, ["6", "short"], ["", "", ""]]
    csv.writer(table := io.StringIO(), delimiter=delimiter).writerows(rows)
    path = write_file(gzip.compress(table.getvalue().encode("utf-8-sig")), "a.csv.gz")
    steps = [
        Label(language_classifier, field="fr"),
        Alignment(aligner, source="EN", target="fr", **limits),
    ]
    with pytest.warns(Notice, match="malformed"):
        summary = Pipeline(steps).run(path, tmp_path / "out")
    assert (summary.records, summary.kept, summary.malformed) == (4, 2, 1)
    with gzip.open(tmp_path / "out/kept/a.csv.gz", "rt", newline="") as file:
        header, *kept = csv.reader(file, delimiter=delimiter)
    assert header == [*HEADER, "label", "label_score", "alignment"]
    assert [row[:4] for row in kept] == [[*ROWS[0], "fr"], [*ROWS[2], "fr"]]
    assert float(kept[0][5]) == aligner.score(SENTENCE_PAIRS)[0].min()
    rejected, malformed = read_jsonl(tmp_path / "out/rejected/a.csv.jsonl.gz")
    assert (rejected["line"], rejected["record"]["ID"], malformed["line"]) == (4, "2", 7)


@pytest.mark.parametrize(
    ("header", "source", "target"), [("", 1, 2), ("id\tsource\ttarget\n", "source", "target")]
)
def test_a_sentence_pair_is_read_among_other_columns(
    aligner, write_file, tmp_path, header, source, target
):
    path = write_file(header + "".join("\t".join(row) + "\n" for row in ROWS[:2]), "a.tsv")
    step = Alignment(aligner, source=source, target=target, at_least=-2)
    assert Pipeline([step]).run(path, tmp_path / "out").rejected == {"alignment": 1}
    lines = (tmp_path / "out/kept/a.tsv").read_text().splitlines()
    assert len(lines) == (2 if header else 1)
    assert lines[-1].startswith("1\tthe cat\tle chat\t-")


@pytest.mark.parametrize("field", [None, "target"])
def test_a_data_row_is_not_mistaken_for_a_header(language_classifier, write_file, tmp_path, field):
    path = write_file(
        "Open\tOuvrir\nText\tTexte\nTarget\tCible\nsound, text, acting\tson\n", "a.tsv"
    )
    assert Pipeline([Label(language_classifier, field=field)]).run(path, tmp_path / "out").kept == 4
    assert (tmp_path / "out/kept/a.tsv").read_bytes() == path.read_bytes()


def test_a_one_column_table_keeps_its_delimiter(language_classifier, write_file, tmp_path):
    path = write_file("text\nthe cat, the dog\n", "a.tsv")
    Pipeline([Label(language_classifier)]).run(path, tmp_path / "out")
    assert list(Corpus(tmp_path / "out/kept/a.tsv")) == ["the cat, the dog"]


def test_an_unclosed_quote_is_one_malformed_record(language_classifier, write_file, tmp_path):
    path = write_file('id,text\n1,a\n2,"b\n3,c', "a.csv")
    with pytest.warns(Notice, match="malformed"):
        Pipeline([Label(language_classifier)]).run(path, tmp_path / "out")
    (entry,) = read_jsonl(tmp_path / "out/rejected/a.csv.jsonl")
    assert entry["raw"] == '2,"b\n3,c"'
