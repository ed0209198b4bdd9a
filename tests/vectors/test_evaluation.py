"""Similarity, analogy and synonym benchmarks, and their file formats."""

import math
import random

import pytest

from fastnlp import FormatError, WordVectors


@pytest.fixture
def compass_vectors():
    return WordVectors.from_arrays(["e", "ne", "n", "w"], [[1, 0], [1, 1], [0, 1], [-1, 0]])


@pytest.mark.parametrize(
    ("among", "ignore_case"), [(300_000, True), (1000, True), (300_000, False)]
)
def test_scores_match_gensim(grid_vectors, write_file, among, ignore_case):
    peer = pytest.importorskip("gensim.models").KeyedVectors(24)
    peer.add_vectors(list(grid_vectors), grid_vectors.matrix)
    rng = random.Random(0)
    analogy_lines = []
    pair_lines = ["# a comment"]
    for index in range(600):
        a, b, c, d = rng.sample(range(42), 4)
        if index % 200 == 0:
            analogy_lines.append(f": section {index}")
        analogy_lines.append(f"w{a}_{b} W{a}_{c} w{d}_{b} w{d}_{c}")
        pair_lines.append(f"w{a}_{b}\tW{rng.choice([a, d])}_{c}\t{rng.randrange(9) / 2}")

    path = write_file("\n".join(analogy_lines), "analogies")
    actual = grid_vectors.evaluate_analogies(path, among=among, ignore_case=ignore_case)
    expected_accuracy, expected_sections = peer.evaluate_word_analogies(path, among, ignore_case)
    assert 0.2 < actual.accuracy == expected_accuracy < 1 and actual.coverage < 1
    assert [
        (name, section.correct, section.covered) for name, section in actual.sections.items()
    ] == [
        (
            section["section"],
            len(section["correct"]),
            len(section["correct"] + section["incorrect"]),
        )
        for section in expected_sections[:-1]
    ]

    path = write_file("\n".join(pair_lines), "pairs")
    actual = grid_vectors.evaluate_similarity(path, among=among, ignore_case=ignore_case)
    pearson, spearman, unknown_percent = peer.evaluate_word_pairs(
        path, restrict_vocab=among, case_insensitive=ignore_case
    )
    expected = (pearson[0], spearman[0], 1 - unknown_percent / 100)
    assert (actual.pearson, actual.spearman, actual.coverage) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*skipped as a header")
@pytest.mark.parametrize(
    "text",
    [
        "e\tne\t9.5\ne\tn\t2\ne\tw\t3\ne\ts\t1\n",
        '\ufeffWord 1,Word 2,Human (mean)\r\nE,NE,9.5\r\n,,\r\ne,n,2\r\n"e","w",3\r\ne,s,1',
        ",word1,word2,score\n0,e,ne,9.5\n1,e,n,2\n2,e,w,3\n3,e,s,1\n",
        "Ratings\n\ne;ne;9,5\ne;n;2\ne;w;3\ne;s;1\n",
        "word1 word2 POS score SD\ne ne N 9.5 0\ne  n N 2 7\ne w N 3 1\ne s N 1 1\n",
    ],
)
def test_similarity_files_may_have_any_delimiter_and_header(compass_vectors, write_file, text):
    result = compass_vectors.evaluate_similarity(write_file(text))
    assert (result.spearman, result.covered, result.total) == (pytest.approx(0.5), 3, 4)


def test_synonym_ties_are_wrong_and_unknown_words_are_skipped(compass_vectors):
    rows = [("e", "ne", "n", "w"), ("e", "w", "n"), ("n", "e", "w"), ("e", "ne", "s")]
    result = compass_vectors.evaluate_synonyms(rows)
    assert (result.correct, result.covered, result.coverage) == (1, 3, 0.75)


def test_scores_are_nan_without_covered_questions(compass_vectors):
    assert math.isnan(compass_vectors.evaluate_similarity([("x", "y", 1)]).spearman)
    assert math.isnan(compass_vectors.evaluate_analogies([tuple("abcd")]).accuracy)


def test_malformed_row_is_reported_with_its_line(compass_vectors, write_file):
    with pytest.raises(FormatError, match="line 3: expected four words"):
        compass_vectors.evaluate_analogies(write_file(": one\na b c d\na b c\n"))
