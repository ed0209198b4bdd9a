"""Hidden Markov models."""

import collections
import itertools

import numpy as np
import pytest

from fastnlp import HMM, HmmCounts, Notice, Ragged
from tests.reference import tag as reference

# The start, transition and emission probabilities of the textbook example of a patient's health.
FEVER_TABLES = [[0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]]


def make_random_model(state_count, word_count):
    rng = np.random.default_rng(0)
    return HMM.from_tables(
        rng.dirichlet(np.ones(state_count)),
        rng.dirichlet(np.ones(state_count), state_count),
        rng.dirichlet(np.ones(word_count), state_count),
    )


def flatten_tables(model):
    return np.concatenate([model.start, model.transitions.ravel(), model.emissions.ravel()])


def normalize_rows(table):
    return table / table.sum(-1, keepdims=True)


@pytest.fixture(scope="module")
def pos_sentences(tagged_sentences):
    """Sentences of (word, part of speech)."""
    return [[row[:2] for row in rows] for rows in tagged_sentences]


def test_results_match_the_textbook_example():
    model = HMM.from_tables(
        *FEVER_TABLES, labels=["well", "ill"], vocabulary=["fine", "cold", "dizzy"]
    )
    assert model.tag("fine cold dizzy") == ["well", "well", "ill"]
    assert np.exp(model.log_prob("fine cold dizzy")) == pytest.approx(0.03628)
    assert model.k_best("fine cold dizzy", 1)[0][1] == pytest.approx(0.01512 / 0.03628)
    assert model.tag("fine cold dizzy", fixed={-2: "ill"}) == ["well", "ill", "ill"]
    assert model.log_prob(np.array([0, 1, 2])) == model.log_prob([["fine", "cold", "dizzy"], []])[0]


def test_model_from_tables_needs_unk_for_unknown_words():
    with pytest.raises(ValueError, match=r'"hot" is not among.*<unk>'):
        HMM.from_tables(*FEVER_TABLES).tag(["hot"])
    assert HMM.from_tables(*FEVER_TABLES, vocabulary=["a", "b", "<unk>"]).tag(["hot"]) == ["1"]


def test_zero_probability_sentences_are_reported():
    model = HMM.from_tables([1, 0], [[0, 1], [0, 1]], [[1, 0], [0, 1]])
    assert model.log_prob(["0 1 1", "1 0"]).tolist() == [0, -np.inf]
    with pytest.raises(ValueError, match='tagging of "1 0" a probability of 0'):
        model.tag_batch(["0 1", "1 0"])
    with pytest.raises(ValueError, match="with these tags"):
        model.tag("0 1", fixed=[None, "0"])
    with pytest.warns(Notice, match="probability of 0: 1"):
        trained = HMM.train_unsupervised(["0 1 1", "1 0"], base=model, prior=0)
    assert flatten_tables(trained).tolist() == flatten_tables(model).tolist()
    with pytest.raises(ValueError, match="every sentence"):
        HMM.train_unsupervised(["1 0"], base=model)


def test_zero_smoothing_gives_relative_frequencies(pos_sentences):
    model = HMM.train(pos_sentences, smoothing=0)
    noun = model.labels.index("NOUN")
    counts = collections.Counter(
        word for rows in pos_sentences for word, tag in rows if tag == "NOUN"
    )
    expected = [counts[word] / counts.total() for word in model.vocabulary]
    assert model.emissions[noun] == pytest.approx(expected, rel=1e-5)
    assert model.start[noun] == pytest.approx(
        np.mean([rows[0][1] == "NOUN" for rows in pos_sentences])
    )
    successors = [
        next_tag
        for rows in pos_sentences
        for (_, tag), (_, next_tag) in itertools.pairwise(rows)
        if tag == "NOUN"
    ]
    assert model.transitions[noun] == pytest.approx(
        [successors.count(tag) / len(successors) for tag in model.labels]
    )


def test_unknown_words_are_tagged_by_suffix_and_shape(pos_sentences):
    model = HMM.train(pos_sentences[:600])
    scores = model.evaluate(pos_sentences[600:])
    assert scores.accuracy > 0.94
    assert scores.unknown > 50
    assert scores.unknown_accuracy > 0.88
    assert model.tag("the zebra is gallivanting 1987") == ["DET", "NOUN", "VERB", "VERB", "X"]
    known_mass = model.emissions.sum(axis=1)
    assert ((known_mass > 0.5) & (known_mass < 1)).all()
    assert np.isfinite(model.log_prob("Ünïcödé 日本語 - É"))
    assert HMM.train(pos_sentences, lowercase=True).tag("THE") == ["DET"]


@pytest.mark.parametrize("off_diagonal_scale", [1, 1e-25])
def test_one_em_update_matches_enumeration(off_diagonal_scale):
    """With the small scale, the probable paths underflow float32."""
    model = make_random_model(3, 4)
    model = HMM.from_tables(
        model.start,
        normalize_rows(model.transitions * np.where(np.eye(3), 1, off_diagonal_scale)),
        normalize_rows(model.emissions * np.where(np.eye(3, 4), 1, off_diagonal_scale)),
    )
    sentences = [[0, 1, 1, 3], [2], [3, 3, 0, 2, 1]]
    start_counts = np.zeros(3)
    transition_counts = np.zeros((3, 3))
    emission_counts = np.zeros((4, 3))
    for ids in sentences:
        scores = map(np.log, (model.emissions.T[ids], model.transitions, model.start, np.ones(3)))
        posterior = reference.compute_posterior(reference.enumerate_paths(*scores), len(ids), 3)
        start_counts += posterior.marginals[0]
        transition_counts += posterior.expected_transitions
        np.add.at(emission_counts, ids, posterior.marginals)
    tables = (
        start_counts + model.start,
        transition_counts + model.transitions,
        emission_counts.T + model.emissions,
    )
    expected = np.concatenate([normalize_rows(table).ravel() for table in tables])
    actual = model.updated(model.expected_counts([list(map(str, ids)) for ids in sentences]))
    assert flatten_tables(actual) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("state_count", [3, 20, 70])
def test_inference_and_training_match_hmmlearn(state_count):
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(
        state_count, init_params="", n_iter=3, tol=-1
    )
    model = make_random_model(state_count, 30)
    peer.startprob_ = normalize_rows(model.start)
    peer.transmat_ = normalize_rows(model.transitions)
    peer.emissionprob_ = normalize_rows(model.emissions)
    rng = np.random.default_rng(1)
    lengths = rng.integers(1, 60, 300)
    batch = Ragged.from_lengths(rng.zipf(1.3, lengths.sum()) % 30, lengths)
    lattice = model.lattice(batch)

    expected_score, expected_path = peer.decode(batch.values[:, None], lengths)
    assert lattice.viterbi().score.sum() == pytest.approx(expected_score)
    assert np.mean(lattice.viterbi().labels.values == expected_path) > 0.995
    expected_log_prob, expected_marginals = peer.score_samples(batch.values[:, None], lengths)
    assert lattice.log_partition().sum() == pytest.approx(expected_log_prob)
    assert np.allclose(lattice.marginals().values, expected_marginals, atol=1e-5)

    peer.fit(batch.values[:, None], lengths)
    texts = [list(map(str, ids)) for ids in batch]
    trained = HMM.train_unsupervised(texts, base=model, iterations=3, prior=0)
    assert np.array(trained.history) * lengths.sum() == pytest.approx(list(peer.monitor_.history))
    assert np.allclose(trained.transitions, peer.transmat_, atol=1e-5)
    assert np.allclose(trained.emissions, peer.emissionprob_, atol=1e-5)


def test_training_on_samples_recovers_the_source_model():
    source = HMM.from_tables([1, 0], [[0.1, 0.9], [0.7, 0.3]], [[0.6, 0.4, 0, 0], [0, 0, 0.2, 0.8]])
    sample = source.sample(20_000, seed=0)
    assert source.sample(50, seed=0) != source.sample(50, seed=1)
    assert source.sample(9, seed=2) == source.sample(9, seed=2)
    assert HMM.train([sample], smoothing=0).transitions == pytest.approx(
        source.transitions, abs=0.02
    )
    texts = ["".join(word for word, _ in sample)]
    model = HMM.train_unsupervised(texts, states=2, iterations=60, tokenizer="chars")
    assert sorted(model.transitions.ravel()) == pytest.approx([0.1, 0.3, 0.7, 0.9], abs=0.02)
    assert np.diff(model.history).min() > -1e-6


def test_unvisited_state_keeps_its_probabilities():
    model = HMM.from_tables([1, 0], [[1, 0], [0.3, 0.7]], [[0.5, 0.5], [0.2, 0.8]])
    trained = HMM.train_unsupervised(["0 0 0 1"], base=model, prior=0)
    assert flatten_tables(trained) == pytest.approx(
        [1, 0, 1, 0, 0.3, 0.7, 0.75, 0.25, 0.2, 0.8], abs=1e-6
    )


def test_baum_welch_is_independent_of_shards_threads_and_memory(large_file, serialize_model):
    lines = large_file.read_text().splitlines()
    initial = HMM.train_unsupervised(large_file, states=5, iterations=2, threads=1)
    for options in ({"threads": 3}, {"memory": "2MB"}):
        actual = HMM.train_unsupervised(lines, states=5, iterations=2, **options)
        assert serialize_model(actual) == serialize_model(initial)
    sharded = initial
    for _ in range(2):
        sharded = initial.updated(
            HmmCounts.merge(sharded.expected_counts(lines[shard::3]) for shard in range(3))
        )
    expected = HMM.train_unsupervised(lines, base=initial, iterations=2)
    assert np.allclose(flatten_tables(sharded), flatten_tables(expected), atol=1e-6)
    with pytest.raises(ValueError, match="other words or states"):
        make_random_model(5, 3).updated(initial.expected_counts(lines[:5]))


def test_baum_welch_extends_the_vocabulary_of_a_supervised_base(pos_sentences, train_sentences):
    base = HMM.train(pos_sentences[:60])
    model = HMM.train_unsupervised(train_sentences[:300], base=base, iterations=2)
    assert model.labels == base.labels
    assert set(base.vocabulary) < set(model.vocabulary)
    assert model.history[1] > model.history[0]
    assert model.evaluate(pos_sentences[60:]).accuracy > 0.88


def test_invalid_input_is_rejected(pos_sentences):
    for call, message in [
        (lambda: HMM.from_tables([1], [[0.5]], [[1]]), "transitions must be probabilities"),
        (lambda: HMM.from_tables([1], [[1]], [[1], [1]]), "emissions must have shape"),
        (lambda: HMM.from_tables(*FEVER_TABLES, labels="aa"), "2 different names"),
        (lambda: HMM.from_tables(*FEVER_TABLES).lattice(np.array([3])), "from 0 to 2"),
        (lambda: HMM.train([[]]), "empty"),
        (lambda: HMM.train_unsupervised([""]), "empty"),
        (lambda: HMM.train([[("a", "b", "c")]], columns=[0, 1]), "reads 1 columns"),
        (lambda: HMM.train([[("a", str(tag)) for tag in range(5000)]]), "more than 4096 tags"),
        (
            lambda: HMM.train_unsupervised(["a"], states=2, base=HMM.train(pos_sentences)),
            "omit them",
        ),
        (lambda: HMM.train_unsupervised(["a b"], states=4000, memory="8MB"), "raise `memory`"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
