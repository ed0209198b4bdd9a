"""Classification by keywords and patterns."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import FormatError, RuleClassifier

RULES = st.sampled_from(["a", "ab", "a b", "b", "é", "/b+a/", "/^a/", r"/\bé/", "/a$/"])


def find_first_rule(rules, text):
    for index, rule in enumerate(rules):
        if rule.startswith("/"):
            pattern = rule[1:-1].replace("$", r"\Z")
        else:
            pattern = rf"\b{rule}\b".replace(" ", r"\s+")
        if re.search(pattern, text, re.IGNORECASE):
            return str(index)
    return "other"


@given(st.lists(RULES, min_size=1, max_size=5), st.lists(st.text("abAéÉ -\n", max_size=9)))
def test_the_first_matching_rule_determines_the_label(rules, texts):
    expected = [find_first_rule(rules, text) for text in texts]
    assert RuleClassifier(enumerate(rules)).predict(texts) == expected


def test_rules_from_a_file_respect_word_boundaries_in_any_script(write_file, tmp_path):
    path = write_file("# routing\ncode\tC++\n\ncity\t東京\nhi\tनम\nprice\t/\\$\\d+/\nrest\t*\n")
    model = RuleClassifier(path)
    texts = ["I like c++.", "abc++", "私は東京に", "नमस्ते", "नम है", "“$5”", "“c++”"]
    expected = ["code", "rest", "city", "rest", "hi", "price", "code"]
    assert model.predict(texts) == expected
    assert model.explain("c++") == [("C++", 1)]
    assert model.explain("none") == []
    model.export(tmp_path / "exported")
    assert RuleClassifier(tmp_path / "exported").predict(texts) == expected


def test_a_compiled_pattern_keeps_its_flags_when_case_matters():
    model = RuleClassifier([("us", "US"), ("x", re.compile("x.y", re.I | re.S))], lowercase=False)
    assert model.predict(["tell us", "the US", "X\ny"]) == ["other", "us", "x"]


def test_invalid_rules_are_rejected(write_file):
    with pytest.raises(ValueError, match=r"\(\?=a\).* cannot be used: .*look-around"):
        RuleClassifier({"a": "/(?=a)/"})
    with pytest.raises(FormatError, match="line 2"):
        RuleClassifier(write_file("a\tb\nc d\n"))
