"""Training and applying aligners."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnlp
from fastnlp import Aligner, AlignmentCounts, Notice, evaluate_links, symmetrize
from fastnlp.align.options import SYMMETRIZATIONS
from tests.reference import align as reference

MODELS = ["ibm1", "ibm2", "fast_align", "hmm", "ibm3", "ibm4", "ibm5"]
UNSMOOTHED = {"smoothing": 0, "prune": 0}
small_bitexts = st.lists(
    st.tuples(
        *(st.lists(st.sampled_from(words), min_size=1, max_size=3) for words in ("abcd", "dxyz"))
    ),
    min_size=1,
    max_size=5,
)


def generate_corpus(count, lengths=(3, 14), seed=0):
    """Returns pairs and their gold links. The target language swaps, drops and inserts words."""
    generator = random.Random(seed)
    pairs = []
    gold = []
    weights = list(itertools.accumulate(1 / rank for rank in range(2, 402)))
    for _ in range(count):
        words = generator.choices(range(400), cum_weights=weights, k=generator.randint(*lengths))
        order = list(range(len(words)))
        for position in range(len(words) - 1):
            if words[position] % 7 == 3:
                order[position], order[position + 1] = order[position + 1], order[position]
        order = [position for position in order if words[position] != 5]
        order.insert(generator.randint(0, len(order)), None)
        target = ("particle" if position is None else f"t{words[position]}" for position in order)
        pairs.append((" ".join(f"s{word}" for word in words), " ".join(target)))
        gold.append(
            [
                (position, target_position)
                for target_position, position in enumerate(order)
                if position is not None
            ]
        )
    return pairs, gold


@pytest.fixture(scope="module")
def corpus():
    return generate_corpus(3000)


@pytest.fixture(scope="module", params=MODELS)
def aligner(request, corpus):
    return Aligner.train(corpus[0], model=request.param)


@settings(max_examples=40)
@given(small_bitexts, st.sampled_from([(3, 0), (2, 3)]))
def test_models_1_and_2_equal_enumeration(pairs, iterations):
    ibm1_count, ibm2_count = iterations
    options = (
        {"model": "ibm2", "initial_iterations": ibm1_count} if ibm2_count else {"model": "ibm1"}
    )
    aligner = Aligner.train(pairs, iterations=ibm2_count or ibm1_count, **options, **UNSMOOTHED)
    for direction, directed_pairs in enumerate([pairs, [pair[::-1] for pair in pairs]]):
        table, history = reference.train_ibm(directed_pairs, ibm1_count, ibm2_count)
        actual = {
            entry[:2]: entry[2] for entry in aligner.lexicon(reverse=direction, min_probability=0)
        }
        expected = {key: value for key, value in table.items() if key[0] is not None}
        assert {key: actual.get(key, 0) for key in expected} == pytest.approx(expected, abs=1e-4)
        assert [row[1 + direction] for row in aligner.history] == pytest.approx(history, abs=1e-4)


@pytest.mark.parametrize("model", ["ibm1", "ibm2"])
def test_lexicon_equals_nltk_if_no_word_repeats(corpus, model):
    translate = pytest.importorskip("nltk.translate")
    pairs = [[list(dict.fromkeys(side.split())) for side in pair] for pair in corpus[0][:150]]
    sentences = [translate.AlignedSent(target, source) for source, target in pairs]
    nltk_model = (translate.IBMModel1 if model == "ibm1" else translate.IBMModel2)(sentences, 2)
    options = {"initial_iterations": 4} if model == "ibm2" else {}
    lexicon = Aligner.train(pairs, model=model, iterations=2, **options, **UNSMOOTHED).lexicon()
    assert len(lexicon) > 500
    for source, target, probability in lexicon:
        assert probability == pytest.approx(nltk_model.translation_table[target][source], abs=1e-4)


@pytest.mark.parametrize("model", ["ibm1", "ibm2"])
def test_likelihood_increases_monotonically(corpus, model):
    pairs = corpus[0] + generate_corpus(5, (101, 120))[0]
    history = np.array(
        [row[1:] for row in Aligner.train(pairs, model=model, iterations=12, **UNSMOOTHED).history]
    )
    increments = np.diff(history, axis=0)
    assert increments.min() > -1e-6 and (history[-1] > history[0] + 1).all()


@pytest.mark.parametrize("lengths", [(3, 14), (30, 110)])
def test_each_model_has_a_lower_error_rate_than_model_1(lengths):
    pairs, gold = generate_corpus(1500, lengths)
    models = MODELS if lengths[1] < 20 else MODELS[:4]
    error_rates = {
        model: Aligner.train(pairs, model=model).evaluate(pairs, gold).aer for model in models
    }
    assert all(error_rates[model] < error_rates["ibm2"] for model in models[5:])
    assert (
        error_rates["hmm"] < 0.05
        and max(error_rates["ibm2"], error_rates["fast_align"]) < error_rates["ibm1"] < 0.35
    )


def test_model_is_deterministic_across_thread_counts_and_saving(
    aligner, corpus, serialize_model, tmp_path
):
    for threads in (1, 5):
        assert serialize_model(
            Aligner.train(iter(corpus[0]), model=aligner.options["model"], threads=threads)
        ) == serialize_model(aligner)
    loaded = fastnlp.load(tmp_path / "saved.model")
    unseen_pairs = generate_corpus(900, seed=1)[0]
    assert loaded.align(unseen_pairs, posteriors=True, threads=1) == aligner.align(
        unseen_pairs, posteriors=True
    )
    assert (loaded.score(unseen_pairs) == aligner.score(unseen_pairs)).all()


def test_links_are_consistent_with_posteriors(aligner):
    pairs = generate_corpus(30, (1, 40), seed=2)[0]
    links = {method: aligner.align(pairs, method) for method in SYMMETRIZATIONS}
    for method in SYMMETRIZATIONS:
        assert links[method] == symmetrize(links["forward"], links["reverse"], method)
    for pair_index, pair in enumerate(pairs):
        forward, reverse = aligner.posteriors(*pair)
        assert max(forward.sum(axis=0).max(), reverse.sum(axis=1).max()) < 1.0001
        assert all(
            forward[link] == forward[:, link[1]].max() for link in links["forward"][pair_index]
        )
        assert all(reverse[link] == reverse[link[0]].max() for link in links["reverse"][pair_index])
        expected = [
            (i, j, pytest.approx((forward + reverse)[i, j] / 2, abs=1e-5))
            for i, j in np.argwhere(forward * reverse >= 0.25)
        ]
        assert aligner.align_pair(*pair, 0.5, posteriors=True) == expected


def test_scores_equal_the_likelihood_and_detect_mismatched_pairs(aligner, corpus):
    pairs = corpus[0]
    scores = aligner.score(pairs)
    lengths = np.array([[len(side.split()) for side in pair[::-1]] for pair in pairs])
    expected = aligner.expected_counts(pairs).log_likelihoods
    assert (scores * lengths).sum(axis=0) / lengths.sum(axis=0) == pytest.approx(expected, abs=1e-4)
    mismatched = aligner.score(
        [(first[0], second[1]) for first, second in itertools.pairwise(pairs)]
    )
    assert (mismatched < scores[1:]).mean() > 0.97


@pytest.mark.parametrize("model", ["ibm1", "ibm2", "hmm"])
def test_updating_with_merged_counts_equals_one_more_iteration(corpus, serialize_model, model):
    pairs = corpus[0]
    before, after = (
        Aligner.train(pairs, model=model, iterations=count, prune=0) for count in (2, 3)
    )
    merged = AlignmentCounts.merge(
        map(before.expected_counts, (pairs[:7], pairs[1000:], pairs[7:1000]))
    )
    assert serialize_model(merged) == serialize_model(before.expected_counts(pairs))
    np.testing.assert_allclose(before.updated(merged).score(pairs), after.score(pairs), atol=2e-3)
    assert before.updated(merged).history[-1][1:] == pytest.approx(after.history[-1][1:], abs=1e-4)
    with pytest.raises(ValueError, match="another aligner"):
        after.updated(merged)
    with pytest.raises(ValueError, match="one aligner"):
        merged + after.expected_counts(pairs[:1])


def test_empty_long_and_unknown_pairs_keep_their_rows(aligner, corpus, serialize_model):
    unalignable = [("", "t1"), ("s1", " "), ("", ""), ("s1 " * 1001, "t1")]
    with pytest.warns(Notice) as notices:
        assert serialize_model(
            Aligner.train(unalignable + corpus[0], model=aligner.options["model"])
        ) == serialize_model(aligner)
    assert sorted(str(notice.message)[-1] for notice in notices) == ["1", "3"]
    pairs = [
        *unalignable,
        ("s1 s2", "t1 t2"),
        ("never seen", "nor these"),
        ("s1 s2 s4 " * 333, "t1 t2 t4 " * 333),
    ]
    with pytest.warns(Notice, match="more than 1000 tokens on a side, left unaligned: 1"):
        links, scores = aligner.align(pairs), aligner.score(pairs)
    assert links[:5] == [[], [], [], [], [(0, 0), (1, 1)]] and len(links) == 7
    assert (scores[:4] == -math.inf).all() and np.isfinite(scores[4:]).all()
    assert (scores[5] < scores[4]).all()
    assert aligner.align([]) == [] and aligner.score([]).shape == (0, 2)


def test_bitext_that_exceeds_memory_is_sampled(corpus, serialize_model):
    pairs, gold = corpus
    with pytest.warns(Notice, match=r"trained on a random \d+ of 9000 pairs"):
        first, repeated, reseeded = (
            Aligner.train(pairs * 3, memory="8MB", seed=seed) for seed in (0, 0, 1)
        )
    assert serialize_model(first) == serialize_model(repeated) != serialize_model(reseeded)
    assert evaluate_links(first.align(pairs), gold).aer < 0.06


def test_lexicon_has_the_true_translations_and_exports(aligner, tmp_path):
    assert aligner.translations("s7", 1)[0][0] == "t7" and aligner.translations("nothing") == []
    assert aligner.translations("t7", 1, reverse=True)[0][0] == "s7"
    assert 0.5 < sum(probability for _, probability in aligner.translations("s7", 1000)) <= 1.0001
    aligner.export(tmp_path / "lexicon", min_probability=0.5)
    rows = [line.split("\t") for line in (tmp_path / "lexicon").read_text().splitlines()]
    assert [(*row[:2], pytest.approx(float(row[2]), rel=1e-5)) for row in rows] == aligner.lexicon(
        min_probability=0.5
    )


def test_preprocessing_is_stored_in_the_model(corpus):
    aligner = Aligner.train(corpus[0], tokenizer="words", lowercase=True)
    assert aligner.align_pair("S1, S2!", ["T1", "t2"]) == [(0, 0), (1, 1)]


def test_plot_does_not_parse_words_as_markup(aligner, tmp_path):
    pytest.importorskip("matplotlib")
    figure = aligner.plot("s1 $\\nope$ s2", "t1 t2")
    figure.savefig(tmp_path / "plot.png")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [
        "s1",
        "$\\nope$",
        "s2",
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options",
    [{}, UNSMOOTHED, {"null_probability": 0, "tension": 0}, {"prune": 1e9}, {"smoothing": 1000}],
)
def test_extreme_options_give_finite_results(model, options):
    pairs = [("a", "x"), ("a b " * 300, "y"), ("c", "z y " * 300)]
    aligner = Aligner.train(pairs, model=model, iterations=30, **options)
    assert np.isfinite(aligner.score([*pairs, ("q a", "r")])).all()
    assert np.isfinite([row[1:] for row in aligner.history]).all()


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([], {}, "empty"),
        ([("a", "")], {}, "nothing to train on"),
        ([("a", "b")], {"model": "ibm9"}, "model must be"),
    ],
)
def test_invalid_training_input_raises(pairs, options, message):
    with pytest.raises(ValueError, match=message):
        Aligner.train(pairs, **options)


def test_errors_carry_their_parameters():
    with pytest.raises(ValueError, match="not initialized from another model") as error:
        Aligner.train([("a", "b")], model="ibm1", initial_iterations=2)
    names = [parameter.name for parameter in error.value.args[0].parameters]
    assert names == ["model", "initial_iterations"]
