"""Pipelines over sentence pairs, in one file of lines or in two parallel files."""

import gzip

import pytest

import fastnlp
from fastnlp import Bitext, Corpus, Pipeline
from fastnlp.pipeline import Alignment, Duplicates
from tests.pipeline.helpers import SENTENCE_PAIRS, read_jsonl

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


def test_a_line_is_split_into_its_two_sides(aligner, write_file, tmp_path):
    lines = "the cat\tle chat\nno tab\nthe cat\tun chien\na dog\tun chien\n\t\n\n"
    pipeline = Pipeline([Alignment(aligner, percentile=(34, 100))])
    assert pipeline.run(write_file(lines, "pairs.tsv"), tmp_path / "out").malformed == 1
    assert (tmp_path / "out/kept/pairs.tsv").read_text() == "the cat\tle chat\na dog\tun chien\n"
    expected_score = aligner.score(SENTENCE_PAIRS)[0].min()
    assert read_jsonl(tmp_path / "out/scores")[0]["alignment"] == expected_score
    assert read_jsonl(tmp_path / "out/rejected")[1]["record"]["text"] == "the cat\tun chien"


def test_two_files_give_the_same_result_as_one_joined_file(write_file, train_sentences, tmp_path):
    # The two sides have different line lengths, and span several blocks.
    sources = [f"{text} {index % 7000}" for index, text in enumerate(train_sentences[:1000] * 14)]
    targets = [
        text[::-1] * (1 + index % 2) if index % 5 else "x" for index, text in enumerate(sources)
    ]
    pairs = list(zip(sources, targets, strict=True))
    aligner = fastnlp.Aligner.train(pairs[:500], model="ibm1")
    pipeline = Pipeline([Duplicates(), Alignment(aligner, percentile=(30, 100))])
    joined_path = write_file(
        "".join(f"{source}\t{target}\n" for source, target in pairs), "both.tsv"
    )
    source_path = write_file("\r\n".join(sources).encode("utf-16"), "text.en")
    target_path = write_file(gzip.compress("\n".join([*targets, ""]).encode()), "text.de.gz")

    summary = pipeline.run(Bitext(source_path, target_path), tmp_path / "two")
    assert summary == pipeline.run(joined_path, tmp_path / "one")
    assert all(summary.rejected.values())
    kept_sides = (Corpus(tmp_path / "two/kept" / path.name) for path in (source_path, target_path))
    kept_lines = [*map("\t".join, zip(*kept_sides, strict=True))]
    assert kept_lines == list(Corpus(tmp_path / "one/kept/both.tsv", format="lines"))
    expected_scores = read_jsonl(tmp_path / "one/scores/both.tsv.jsonl")
    assert read_jsonl(tmp_path / "two/scores/text.en.jsonl") == expected_scores
    for entry in read_jsonl(tmp_path / "two/rejected/text.en.jsonl"):
        assert (entry["record"]["source"], entry["record"]["target"]) == pairs[entry["line"] - 1]


@pytest.mark.parametrize(
    ("english", "german", "longer_name"),
    [("a\nb\n", "a\n", "en"), ("", "a", "de"), ("a\n", "a\n\n", "de")],
)
def test_files_of_different_lengths_are_refused(write_file, tmp_path, english, german, longer_name):
    bitext = Bitext(write_file(english, "en"), write_file(german, "de"))
    with pytest.raises(fastnlp.FormatError, match=f"{longer_name} has more lines than"):
        Pipeline([Duplicates()]).run(bitext, tmp_path / "out")
    assert not list((tmp_path / "out/kept").iterdir())


def test_a_bitext_of_table_columns_is_refused(write_file, tmp_path):
    bitext = Bitext(write_file("en,de\na,b\n", "a.csv"), columns=("en", "de"))
    with pytest.raises(ValueError, match="the step's `source` and `target`"):
        Pipeline([Duplicates()]).run(bitext, tmp_path / "out")
