"""Conditional random fields."""

import collections
import itertools
import json

import numpy as np
import pytest

import fastnlp
from fastnlp import CRF
from tests.reference import tag as reference


@pytest.fixture(scope="module")
def crf(tagged_sentences):
    return CRF.train(tagged_sentences[:600], columns=[0, 1])


def get_tags(sentences):
    return [[row[-1] for row in rows] for rows in sentences]


def make_feature_dicts(rows):
    """Returns features with every type of value that python-crfsuite accepts."""
    return [
        {
            "w": word,
            "size": len(word) / 5,
            "title": word.istitle(),
            "é": {"ends": [word[-1:], word[-2:]], "class": part_of_speech},
            "set": {"on"},
        }
        for word, part_of_speech, _ in rows
    ]


def extract_features(model, rows):
    return [reference.extract_features(model.templates, rows, index) for index in range(len(rows))]


def compute_scores(model, rows):
    """Returns each token's label scores, from the reference features and the model's weights."""
    weights = collections.defaultdict(lambda: np.zeros(len(model.labels)))
    for feature, label, weight in model.top_features(None):
        weights[feature][model.labels.index(label)] = weight
    return [sum(weights[name] for name in names) for names in extract_features(model, rows)]


def test_training_learns_chunks(crf, tagged_sentences):
    scores = crf.evaluate(tagged_sentences[600:])
    assert scores.f1 > 0.99
    assert set(scores.by_type) == {"NP", "VP"}
    assert CRF.train(tagged_sentences[:600]).evaluate(tagged_sentences[600:]).f1 > 0.8
    assert np.diff(crf.history).max() < 0


def test_top_weights_are_sorted_by_magnitude(crf):
    assert crf.top_features(1, "O")[0][:2] in [("column1[0]=X", "O"), ("column1[0]=ADP", "O")]
    magnitudes = [abs(weight) for *_, weight in crf.top_transitions(None)]
    assert magnitudes == sorted(abs(crf.transitions).ravel().tolist(), reverse=True)


def test_templates_and_decoding_match_the_reference(crf, tagged_sentences):
    for sentence in [*tagged_sentences[:3], [("É-2é", "X"), ("x" * 40, "NOUN"), ("", "")]]:
        rows = sentence[:4]
        paths = reference.enumerate_paths(compute_scores(crf, rows), crf.transitions)
        log_partition, marginals, _ = reference.compute_posterior(paths, len(rows), len(crf.labels))
        assert crf.marginals(rows) == pytest.approx(marginals, abs=1e-5)
        assert crf.k_best(rows, 3) == [
            (
                [crf.labels[label] for label in path],
                pytest.approx(np.exp(score - log_partition), abs=1e-5),
            )
            for path, score in paths[:3]
        ]
        assert crf.tag(rows) == crf.tag(tuple(rows)) == crf.k_best(rows, 1)[0][0]
        assert crf.tag(rows, decoding="posterior") == [
            crf.labels[label] for label in marginals.argmax(1)
        ]
        assert crf.tag(rows, fixed={1: "B-VP"})[1] == "B-VP"


def test_batch_lattice_matches_tag_batch(crf, tagged_sentences):
    paths = crf.lattice(tagged_sentences).viterbi().labels.tolist()
    assert [[crf.labels[label] for label in path] for path in paths] == crf.tag_batch(
        tagged_sentences
    )


@pytest.mark.parametrize("l1", [0, 0.3])
def test_lbfgs_reaches_the_minimum_of_the_enumerated_loss(tagged_sentences, l1):
    corpus = [rows[:3] for rows in tagged_sentences[:25]]
    templates = ["bias", "first|shape", "last", "suffix2[-1]|column1", "prefix3[1]", "word"]
    model = CRF.train(
        corpus, templates=templates, columns=[0, 1], l1=l1, l2=0.5, tolerance=0, full_count=1
    )
    label_count = len(model.labels)
    feature_gradients = collections.defaultdict(lambda: np.zeros(label_count))
    transition_gradient = 0
    loss = 0
    for rows, tags in zip(corpus, get_tags(corpus), strict=True):
        paths = reference.enumerate_paths(compute_scores(model, rows), model.transitions)
        gold_path = tuple(map(model.labels.index, tags))
        posterior = reference.compute_posterior(paths, len(rows), label_count)
        gold = reference.compute_posterior([(gold_path, 0)], len(rows), label_count)
        loss += posterior.log_partition - dict(paths)[gold_path]
        transition_gradient += posterior.expected_transitions - gold.expected_transitions
        residuals = posterior.marginals - gold.marginals
        for names, residual in zip(extract_features(model, rows), residuals, strict=True):
            for name in names:
                feature_gradients[name] += residual
    nonzero_weights = {(name, label): weight for name, label, weight in model.top_features(None)}
    keys = itertools.product(feature_gradients, model.labels)
    weights = np.append([nonzero_weights.get(key, 0) for key in keys], model.transitions)
    gradient = np.append(list(feature_gradients.values()), transition_gradient) + weights
    expected_loss = loss + 0.5 * weights @ weights + l1 * abs(weights).sum()
    assert model.history[-1] == pytest.approx(expected_loss, rel=1e-5)
    subgradient = np.where(
        weights, gradient + l1 * np.sign(weights), np.maximum(abs(gradient) - l1, 0)
    )
    assert abs(subgradient).max() < 0.02
    assert (np.mean(weights == 0) > 0.5) == bool(l1)


@pytest.mark.parametrize("l1", [0, 0.5])
def test_training_and_import_match_crfsuite(tagged_sentences, tmp_path, l1):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    features = list(map(make_feature_dicts, tagged_sentences))
    tags = get_tags(tagged_sentences)
    path = tmp_path / "model.crfsuite"
    trainer = pycrfsuite.Trainer(params={"c1": l1, "c2": 1, "delta": 1e-9}, verbose=False)
    for example in zip(features[:300], tags[:300], strict=True):
        trainer.append(*example)
    trainer.train(str(path))
    peer = pycrfsuite.Tagger()
    peer.open(str(path))

    options = {"l1": l1, "l2": 1, "full_count": None}
    trained = CRF.train(features[:300], tags[:300], tolerance=0, **options)
    imported = fastnlp.load(path)
    assert trained.history[-1] == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-5)
    assert (
        trained.tag_batch(features) == imported.tag_batch(features) == list(map(peer.tag, features))
    )
    peer.set(features[400])
    expected = [
        [peer.marginal(tag, index) for tag in imported.labels]
        for index in range(len(features[400]))
    ]
    assert imported.marginals(features[400]) == pytest.approx(np.array(expected), abs=1e-5)
    assert fastnlp.info(path)["format"] == "crfsuite"
    assert len(CRF.train(features[:300], tags[:300], base=imported, **options).history) < 13

    data = path.read_bytes()
    for corrupt_data in (data[:40], data[: len(data) // 2], data[:48] + bytes(len(data) - 48)):
        (tmp_path / "corrupt").write_bytes(corrupt_data)
        with pytest.raises(fastnlp.FormatError, match="truncated or damaged"):
            fastnlp.load(tmp_path / "corrupt")


def test_feature_lists_dicts_and_pairs_are_equivalent(tagged_sentences, serialize_model):
    sentences = tagged_sentences[:50]
    tags = get_tags(sentences)
    lists = [[[f"w:{word}", f"p:{pos}"] for word, pos, _ in rows] for rows in sentences]
    dicts = ([{"w": word, "p": pos} for word, pos, _ in rows] for rows in sentences)
    pairs = [list(zip(*example, strict=True)) for example in zip(lists, tags, strict=True)]
    model = CRF.train(lists, tags)
    assert serialize_model(CRF.train(dicts, iter(tags))) == serialize_model(model)
    assert serialize_model(CRF.train(pairs)) == serialize_model(model)
    assert model.evaluate(pairs) == model.evaluate(lists, tags)
    assert model.evaluate(pairs).unknown is None
    assert model.tag([[], {}, {"new"}]) == model.tag([[]] * 3)
    for token in ("word", {"a": None}, {"a": float("nan")}, [3], {3: 1}):
        with pytest.raises(TypeError, match="sentence 0"):
            model.tag([token])


def test_perceptron_matches_the_reference():
    """The corpus has one sentence, so that shuffling has no effect."""
    rows = [("a", "X"), ("b", "Y"), ("a", "Y"), ("c", "X"), ("a", "X")]
    model = CRF.train([rows], templates="word", algorithm="perceptron", iterations=6, full_count=1)
    word_ids = [0, 1, 0, 2, 0]
    gold_path = (0, 1, 1, 0, 0)
    # The first three rows are the words' weights, and the last two are the transitions.
    weights = np.zeros((5, 2))
    snapshots = []
    for _ in range(6):
        paths = reference.enumerate_paths(weights[word_ids], weights[3:])
        best_path = min(
            (path for path, score in paths if score == paths[0][1]), key=lambda path: path[::-1]
        )
        for path, sign in ((gold_path, 1), (best_path, -1)):
            np.add.at(
                weights, (word_ids + [3 + label for label in path[:-1]], path + path[1:]), sign
            )
        snapshots.append(weights.copy())
    expected = np.mean(snapshots, axis=0)
    assert model.transitions == pytest.approx(expected[3:], abs=1e-6)
    assert np.array(compute_scores(model, rows)) == pytest.approx(expected[word_ids], abs=1e-6)


@pytest.mark.parametrize("algorithm", ["lbfgs", "perceptron"])
def test_model_is_independent_of_thread_count(tagged_sentences, serialize_model, algorithm):
    serial, parallel = (
        CRF.train(tagged_sentences, algorithm=algorithm, threads=threads) for threads in (1, 3)
    )
    assert serialize_model(serial) == serialize_model(parallel)
    assert serial.evaluate(tagged_sentences).accuracy > 0.97


def test_warm_start_resumes_at_the_same_loss_and_adds_labels(crf, tagged_sentences):
    resumed = CRF.train(tagged_sentences[:600], base=crf, iterations=1)
    assert resumed.history[0] == pytest.approx(crf.history[-1], rel=1e-4)
    extended = CRF.train([[("zzz", "NEW", "B-NEW")]] * 5 + tagged_sentences[:600], base=crf)
    assert extended.labels == (*crf.labels, "B-NEW")
    assert extended.tag([("zzz", "NEW")]) == ["B-NEW"]


def test_sparsity_options_reduce_the_weight_count(tagged_sentences):
    def count_weights(**options):
        return len(CRF.train(tagged_sentences[:100], **options).top_features(None))

    assert (
        count_weights(l1=1)
        < count_weights(min_count=3, full_count=None)
        < count_weights(full_count=None)
        < count_weights()
    )


def test_preprocessing_applies_to_texts():
    model = CRF.train([[("A", "x"), ("b", "y")]], lowercase=True, tokenizer="chars")
    assert model.tag("aB") == ["x", "y"]
    assert (model.marginals("aB") == model.marginals("Ab")).all()


def test_export_writes_all_feature_weights(tmp_path):
    model = CRF.train([[("A", "x"), ("b", "y")]])
    model.export(tmp_path / "weights")
    exported = json.loads((tmp_path / "weights").read_text())
    assert list(map(tuple, exported["features"])) == model.top_features(None)


def test_model_with_one_label_tags_empty_and_unknown_text():
    assert CRF.train([[("a", "only")]]).tag_batch(["", "b c"]) == [[], ["only"] * 2]


def test_invalid_input_is_rejected(crf, tagged_sentences):
    for call, error, message in [
        (lambda: CRF.train(tagged_sentences, templates=["column1[0]"]), ValueError, "N below 1"),
        (lambda: CRF.train(tagged_sentences, templates=["word[x]"]), ValueError, "not a template"),
        (lambda: CRF.train(tagged_sentences, columns=[0, 2]), ValueError, "also an input"),
        (lambda: CRF.train(tagged_sentences, columns=["form"]), ValueError, "no names"),
        (lambda: CRF.train(tagged_sentences, memory="1MB"), ValueError, "raise `memory`"),
        (lambda: CRF.train(tagged_sentences[0]), TypeError, "list of lists"),
        (lambda: CRF.train([[("a", 1)]]), TypeError, "1 is not a tag"),
        (lambda: CRF.train([[("a", "b")], [("a", "b", "c")]]), ValueError, "sentence 1.*3 columns"),
        (lambda: CRF.train([["a", "b"]], [["x"]]), ValueError, "2 tokens but 1 tags"),
        (lambda: CRF.train([["a"], ["b"]], [["x"]]), ValueError, "ends after 1"),
        (lambda: CRF.train([["a"]], [["x"], ["y"]]), ValueError, "ends after 1"),
        (lambda: CRF.train([]), ValueError, "empty"),
        (lambda: crf.tag(["a", "dog"]), ValueError, "column 1 is needed"),
        (
            lambda: crf.tag(tagged_sentences[0], fixed={0: "NP"}),
            ValueError,
            "not among the model's tags",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_sentence_errors_keep_their_parameters():
    with pytest.raises(ValueError, match="sentence 0: rows have 2 columns") as error:
        CRF.train([[("a", "b")]], columns=[0, 1])
    assert [parameter.name for parameter in error.value.args[0].parameters] == ["columns", "target"]
