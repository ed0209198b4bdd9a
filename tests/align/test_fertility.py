"""IBM Models 3 to 5 against their formulas. test_aligner.py tests what all models share."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnlp import Aligner
from tests.reference import fertility as reference

sentence_pairs = st.tuples(
    *(st.lists(st.sampled_from(words), min_size=1, max_size=4) for words in ("abcd", "wxyz"))
)


@pytest.fixture(scope="module", params=["ibm3", "ibm4", "ibm5"])
def aligner(request):
    """Trained on random words, so that no neighbor is pruned."""
    generator = random.Random(0)
    bitext = [
        [generator.choices(words, k=generator.randint(1, 5)) for words in ("abcd", "wxyz")]
        for _ in range(200)
    ]
    classes = None if request.param == "ibm3" else 3
    return Aligner.train(bitext, model=request.param, classes=classes, iterations=2, smoothing=5)


def make_reference_scorer(aligner, pair, reverse):
    source, target = pair[::-1] if reverse else pair
    tables = aligner.tables(reverse=reverse)
    table = {entry[:2]: entry[2] for entry in aligner.lexicon(reverse=reverse, min_probability=0)}
    return lambda links: reference.compute_probability(
        aligner.options["model"],
        tables,
        lambda i, word: table[source[i], word],
        source,
        target,
        links,
    )


def enumerate_alignments(source, target):
    return map(list, itertools.product([None, *range(len(source))], repeat=len(target)))


@settings(max_examples=15)
@given(sentence_pairs, st.booleans())
def test_every_alignment_has_the_reference_probability(aligner, pair, reverse):
    compute_expected = make_reference_scorer(aligner, pair, reverse)
    for links in enumerate_alignments(*(pair[::-1] if reverse else pair)):
        actual = math.exp(aligner.log_prob(*pair, links, reverse=reverse))
        assert actual == pytest.approx(compute_expected(links), rel=1e-4, abs=0)


@settings(max_examples=25)
@given(sentence_pairs)
def test_scores_and_posteriors_are_over_the_neighbors_of_a_local_optimum(aligner, pair):
    source, target = pair
    compute_expected = make_reference_scorer(aligner, pair, False)
    probabilities = {tuple(links): compute_expected(links) for links in enumerate_alignments(*pair)}
    total = math.exp(aligner.score([pair])[0, 0] * len(target))
    posteriors = aligner.posteriors(*pair)[0]
    matches = []
    for optimum, probability in probabilities.items():
        neighbors = [tuple(links) for links in reference.list_neighbors(optimum, len(source))]
        if probability > 0 and all(
            probabilities[links] <= probability * 1.0002 for links in neighbors
        ):
            mass = np.zeros((len(source), len(target)))
            for links, j in itertools.product(neighbors, range(len(target))):
                if links[j] is not None:
                    mass[links[j], j] += probabilities[links]
            matches.append(
                math.isclose(sum(map(probabilities.get, neighbors)), total, rel_tol=1e-3)
                and np.allclose(mass / total, posteriors, atol=1e-3)
            )
    assert any(matches)


@pytest.mark.parametrize("model", ["ibm3", "ibm4", "ibm5"])
def test_fertility_is_learned(model):
    generator = random.Random(1)
    words = {f"s{index}": f"t{index}" for index in range(40)}
    words |= {"not": "ne pas", "do": ""}
    sources = [generator.sample(sorted(words), 5) for _ in range(3000)]
    bitext = [(source, " ".join(map(words.get, source)).split()) for source in sources]
    tables = Aligner.train(bitext, model=model).tables()
    modes = [tables.fertility[tables.words.index(word)].argmax() for word in ("do", "s0", "not")]
    assert modes == [0, 1, 2]
    np.testing.assert_allclose(tables.fertility.sum(axis=1), 1, rtol=1e-5)


def test_inapplicable_calls_raise(aligner):
    for links in ([0], [0, 2]):
        with pytest.raises(ValueError, match="a link or None for each"):
            aligner.log_prob("a b", "x y", links)
    with pytest.raises(ValueError, match="only Models 3, 4 and 5"):
        Aligner.train([("a", "x")]).tables()
    with pytest.raises(ValueError, match="no classes"):
        Aligner.train([("a", "x")], model="ibm3", classes=3)
