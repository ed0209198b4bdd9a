"""Symmetrizing, reading and evaluating links."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import FormatError, evaluate_links, read_links, symmetrize, symmetrize_files
from fastnlp.align.options import SYMMETRIZATIONS
from tests.align.support import write_local_file
from tests.reference import align as reference

link_lists = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=12)


@given(link_lists, link_lists, st.sampled_from(SYMMETRIZATIONS))
def test_symmetrization_equals_the_reference(forward, reverse, method):
    assert symmetrize([forward], [reverse], method) == [
        reference.symmetrize_links(forward, reverse, method)
    ]


@given(link_lists, link_lists, st.sampled_from(SYMMETRIZATIONS[2:]))
def test_symmetrization_equals_thot(forward, reverse, method):
    thot = pytest.importorskip("thot.common")
    first, second = thot.WordAlignmentMatrix(8, 8), thot.WordAlignmentMatrix(8, 8)
    for matrix, links in ((first, forward), (second, reverse)):
        for i, j in links:
            matrix.set(i, j)
    getattr(first, method.replace("-", "_").replace("intersection", "intersect"))(second)
    expected = [(i, j) for i, row in enumerate(first.to_numpy()) for j in range(8) if row[j]]
    assert symmetrize([forward], [reverse], method) == [expected]


@pytest.mark.usefixtures("in_temp_directory")
def test_symmetrize_files_equals_symmetrize_and_locates_errors():
    symmetrize_files(
        write_local_file("f", "0-0 1-1 100-2\r\n\r\n0-1:0.5\r\n"),
        write_local_file("r", "1-1 0-0 2-1\n\n\n"),
        "out.gz",
    )
    assert gzip.decompress(Path("out.gz").read_bytes()) == b"0-0 1-1 2-1 100-2\n\n0-1\n"
    assert read_links("out.gz") == symmetrize("f", "r")
    with pytest.raises(FormatError, match='bad, line 2: "1-99999" is not a link'):
        symmetrize_files("f", write_local_file("bad", "\n1-99999\n\n"), "out")
    with pytest.raises(FormatError, match="f has 3 lines and short has 1"):
        symmetrize_files("f", write_local_file("short", "0-0\n"), "out")


@pytest.mark.usefixtures("in_temp_directory")
def test_scores_equal_a_worked_example():
    predicted = [[(0, 0), (1, 1), (2, 3), (3, 3)], [(0, 1)], [(9, 9)]]
    scores = evaluate_links(predicted, write_local_file("gold", "0-0 1?1 2-2 3p3\n0-1 1-0\n\n"))
    assert (scores.precision, scores.recall, scores.aer) == pytest.approx((4 / 5, 2 / 4, 1 - 6 / 9))
    assert (
        evaluate_links(
            predicted, write_local_file("later", "1-1 2?2 3-3 4p4\n1-2 2-1"), one_based=True
        )
        == scores
    )
    with pytest.raises(ValueError, match="links for 1 pairs, and gold for 2"):
        evaluate_links(predicted[:1], "gold")
    with pytest.raises(FormatError, match="line 1: '1:2'"):
        evaluate_links(predicted, write_local_file("bad", "1:2"))
