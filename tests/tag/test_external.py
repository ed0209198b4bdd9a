"""The interface for taggers whose scores are computed in Python."""

import numpy as np
import pytest

from fastnlp._internal.job import Job
from fastnlp.tag import make_external_tagger, read_tagged_words

DEFAULT_LAYOUT = {"columns": None, "target": None}


def score_by_case(sentences):
    rows = [[word.islower(), word.isupper()] for words in sentences for word in words]
    return np.array(rows, np.float32).ravel()


def test_read_tagged_words_numbers_the_labels():
    actual = read_tagged_words([[("a", "X"), ("b", "Y")], [("c", "X")]], None, Job())
    assert actual == ([["a", "b"], ["c"]], [0, 1, 0], ["X", "Y"], DEFAULT_LAYOUT)


def test_read_tagged_words_names_the_conllu_target(write_file):
    path = write_file("1\tdog\tdog\tNOUN\tNN\t_\t0\troot\t_\t_\n\n")
    assert read_tagged_words(path, None, Job()).layout == {"columns": None, "target": "upos"}


def test_external_tagger_selects_the_highest_score():
    tagger = make_external_tagger(["lower", "upper"], DEFAULT_LAYOUT, score_by_case)
    assert tagger.tag_short_sentence(["a", "B"]) == ["lower", "upper"]


def test_unknown_layout_field_is_rejected():
    with pytest.raises(TypeError, match="unknown option `column`"):
        make_external_tagger(["lower", "upper"], DEFAULT_LAYOUT | {"column": 0}, score_by_case)
