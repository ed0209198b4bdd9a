"""Reading and writing ARPA files."""

import gzip
import math
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fastnlp
from fastnlp import FormatError, NgramLM
from tests.reference.ngram import compute_arpa_probability, format_arpa, parse_arpa

#: It has no <unk>, and the suffix of its trigram is missing.
SMALL_ARPA = """\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.5\ta\t-0.25
-0.75\té

\\2-grams:
-0.2\t<s> a\t-0.1
-0.3\té </s>

\\3-grams:
-0.05\t<s> a é

\\end\\
"""


@pytest.fixture
def load_arpa(write_file):
    return lambda content, **options: fastnlp.load(write_file(content, "m.arpa"), **options)


def get_log10_scores(lm, text):
    return (lm.token_scores(text).log_probs / math.log(10)).tolist()


@pytest.mark.parametrize(
    "content",
    [
        SMALL_ARPA,
        "\ufeff" + SMALL_ARPA.replace("\n", "\r\n"),
        SMALL_ARPA.encode("utf-16"),
        gzip.compress(SMALL_ARPA.encode()),
        "made by some tool\n\n"
        + SMALL_ARPA.replace("\t", "  ").replace("ngram ", "ngram   ").replace("=", "= "),
        SMALL_ARPA.replace("\n\n", "\n").rstrip(),
        SMALL_ARPA.replace("\n", " \n\n").replace("-0.05", "-5E-2"),
    ],
    ids=["standard", "windows", "utf-16", "gzip", "spaces", "no-blank-lines", "extra-blank-lines"],
)
def test_file_without_a_suffix_and_unk_scores_by_backoff(load_arpa, content):
    lm = load_arpa(content)
    assert get_log10_scores(lm, "a é") == pytest.approx([-0.2, -0.05, -0.3])
    expected = [-0.2, -0.1 - 0.25 - 0.5, -0.25 - 100, -1]
    assert get_log10_scores(lm, "a a x") == pytest.approx(expected)
    assert lm.token_scores("a é").orders.tolist() == [2, 3, 2]


def test_load_accepts_encoding_and_preprocessing(load_arpa):
    content = SMALL_ARPA.encode("latin-1")
    with pytest.raises(FormatError, match=r"line 10: .*`encoding`"):
        load_arpa(content)
    lm = load_arpa(content, encoding="latin-1", tokenizer="chars", lowercase=True)
    assert get_log10_scores(lm, "AÉ") == pytest.approx([-0.2, -0.05, -0.3])


def test_uppercase_unk_scores_unknown_words(load_arpa):
    lm = load_arpa(SMALL_ARPA.replace("1=4", "1=5").replace("-1\t</s>", "-1\t</s>\n-3\t<UNK>"))
    assert get_log10_scores(lm, "x") == pytest.approx([-3.5, -1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "neither a fastnlp model nor an ARPA"),
        ("ngram 1=4", "ngram one", 'line 2: expected "ngram 1='),
        ("2=2", "2=3", "declares 3 2-grams but there are 2"),
        ("2=2", "2=99999999999999999", "but there are 2"),
        ("\\end\\\n", "", "truncated"),
        ("\\3-grams:", "\\4-grams:", r"line 16: expected \\3-grams:"),
        ("-0.3\t", "0.3\t", "line 14: expected a log10 probability"),
        ("-0.3\t", "nan\t", "line 14"),
        ("-0.3\t", "-0,3\t", "line 14"),
        ("é </s>", "é", "line 14"),
        ("é </s>", "é b", 'line 14: the word "b" is not among the unigrams'),
        ("<s> a é", "a a é", "line 17: .*context is not among the 2-grams"),
        ("é </s>", "<s> a", 'ends in "a" is listed twice'),
        ("-0.75\té", "-0.75\ta", 'line 10: the word "a" is listed twice'),
        ("-1\t</s>", "-1\tb", "do not include </s>"),
    ],
)
def test_malformed_file_reports_the_path_and_the_problem(load_arpa, old, new, message):
    with pytest.raises(FormatError, match=rf"m\.arpa.*{message}"):
        load_arpa(SMALL_ARPA.replace(old, new))


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.integers(0, len(SMALL_ARPA)),
    length=st.integers(0, 12),
    replacement=st.text("\\\n\t -0129=aé<>", max_size=4),
)
def test_mutated_file_loads_or_raises_format_error(load_arpa, start, length, replacement):
    try:
        lm = load_arpa(SMALL_ARPA[:start] + replacement + SMALL_ARPA[start + length :])
    except FormatError as error:
        assert "m.arpa" in str(error)
    else:
        assert not math.isnan(lm.log_prob("a é a"))


@pytest.mark.parametrize("extension", ["", ".gz", ".bz2", ".xz", ".zst"])
def test_round_trip_is_exact(lm, held_out_sentences, tmp_path, export_arpa, extension):
    path = tmp_path / f"m.arpa{extension}"
    lm.export(path)
    loaded = fastnlp.load(path, threads=3)
    assert loaded.log_prob(held_out_sentences).tolist() == lm.log_prob(held_out_sentences).tolist()
    assert export_arpa(loaded) == export_arpa(lm)
    is_compressed = path.stat().st_size < len(export_arpa(lm)) / 2
    assert is_compressed == bool(extension)


def test_shuffled_file_with_missing_suffixes_scores_by_the_definition(
    lm, held_out_sentences, load_arpa, export_arpa
):
    generator = random.Random(0)
    table = {}
    for ngram, entry in parse_arpa(export_arpa(lm)).items():
        if len(ngram) == 1 or (ngram[:-1] in table and generator.random() < 0.8):
            table[ngram] = entry
    loaded = load_arpa(format_arpa(dict(generator.sample(list(table.items()), len(table)))))
    for sentence in held_out_sentences[:100]:
        words = ("<s>", *(word if word in lm else "<unk>" for word in sentence.split()), "</s>")
        expected = [
            compute_arpa_probability(table, words[max(0, end - 4) : end])
            for end in range(2, len(words) + 1)
        ]
        assert np.exp(loaded.token_scores(sentence).log_probs) == pytest.approx(expected, rel=1e-5)


def test_every_line_below_the_top_order_has_a_backoff(export_arpa):
    text = export_arpa(NgramLM.train(["a b"], order=2, smoothing="mle"))
    rows = [line.split("\t") for line in text.splitlines() if "\t" in line]
    assert {(len(row[1].split()), len(row)) for row in rows} == {(1, 3), (2, 2)}
    assert ["-99", "<unk>", "0"] in rows


def test_export_rejects_a_token_with_white_space(tmp_path):
    with pytest.raises(ValueError, match='"New York" is empty or contains white space'):
        NgramLM.train([["in", "New York"]]).export(tmp_path / "m.arpa")
    assert not list(tmp_path.iterdir())


def test_export_warns_that_preprocessing_is_lost(tmp_path):
    with pytest.warns(UserWarning, match="does not record how text is split"):
        NgramLM.train(["A b"], lowercase=True).export(tmp_path / "m.arpa")
