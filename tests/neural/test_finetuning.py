"""Encoders as classifiers and taggers, and transformers checkpoints."""

import json
import pickle

import numpy as np
import pytest

import fastnlp
from fastnlp import Bert, Elmo

from .datasets import make_labeled_texts, make_tagged_sentences

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
FINETUNING_OPTIONS = {"learning_rate": 0.003, "dropout": 0, "epochs": 10, "batch_size": 16}


@pytest.fixture(scope="module", params=["bert", "elmo"])
def encoder(request, small_bert):
    return (
        small_bert
        if request.param == "bert"
        else Elmo.train(make_labeled_texts(50, 0)[0], dim=16, sequence_length=24, epochs=1)
    )


def test_finetuned_classifier_learns_and_reads_files(encoder, write_file):
    model = encoder.finetune(
        *make_labeled_texts(300, 1), validation=make_labeled_texts(30, 2), **FINETUNING_OPTIONS
    )
    assert isinstance(model, fastnlp.Classifier) and model.labels == ["canine", "other"]
    assert model.evaluate(*make_labeled_texts(100, 3)).accuracy > 0.95
    assert model.explain("the dog sits")[0][0] == "dog" and model.predict("dog") == "canine"
    invalid_corpus = fastnlp.Corpus(write_file(b"dog\n\xff\n\n"), errors="skip")
    assert model.predict(invalid_corpus) == ["canine", None, model.predict("")]
    assert model.evaluate(write_file("\ufefflabel;text\r\ncanine;dog\r\n", "a.csv")).accuracy == 1


def test_finetuned_tagger_learns_and_writes_files(encoder, write_file, tmp_path):
    rows = (
        [
            f"{index + 1}\t{word}\t_\tX\t{tag}" + "\t_" * 5
            for index, (word, tag) in enumerate(sentence)
        ]
        for sentence in make_tagged_sentences(200, 1)
    )
    file = write_file("".join("\n".join(sentence) + "\n\n" for sentence in rows), "train.conllu")
    encoder.finetune(file, task="tag", target="xpos", **FINETUNING_OPTIONS).save(
        tmp_path / "tagger"
    )
    model = fastnlp.load(tmp_path / "tagger")
    assert (
        model.evaluate(file).accuracy > 0.99
        and model.evaluate(make_tagged_sentences(50, 2)).accuracy > 0.99
    )
    assert model.tag_batch([[], ["dog", "\0", "sits"]])[1][::2] == ["N", "V"]
    assert model.tag("the dog runs " * 20).count("V") > 15
    assert model.marginals("the cat").sum(axis=1) == pytest.approx(1, abs=1e-5)
    model.tag_to(["the cat"], tmp_path / "out")
    assert (tmp_path / "out").read_text() == "the/D cat/N\n"


@pytest.mark.parametrize("freeze", [None, 0, 1, 2])
def test_only_frozen_layers_are_unchanged(encoder, freeze):
    before, after = (
        encoder.weights,
        encoder.finetune(*make_labeled_texts(20, 1), freeze=freeze).weights,
    )
    names = [
        next(name for name in before if name.startswith(prefix))
        for prefix in (("emb", "bytes"), "0.", "1.")
    ]
    is_unchanged = [np.array_equal(before[name], after[name]) for name in names]
    assert is_unchanged == [freeze is not None and index <= freeze for index in range(3)]


def test_pair_classifier_distinguishes_its_segments(small_bert, write_file):
    """The label depends on which text of the pair contains the word."""
    first_texts, labels = make_labeled_texts(400, 1)
    pairs = list(zip(first_texts, make_labeled_texts(400, 2)[0], strict=True))
    table = "".join(
        f"{first},{second},{label}\n" for (first, second), label in zip(pairs, labels, strict=True)
    )
    file = write_file(f"text,other,label\n{table}", "pairs.csv")
    model = small_bert.finetune(file, pairs="other", **FINETUNING_OPTIONS)
    assert model.evaluate(file).accuracy == model.evaluate(pairs, labels).accuracy > 0.97
    assert model.predict("cat\tdog") == "other" and model.predict([("dog", "cat")]) == ["canine"]
    assert model.predict([("dog", "the " * 100)]) == ["canine"]
    with pytest.raises(ValueError, match="truncate=True"):
        model.predict([("dog " * 50, "cat " * 50)])
    with pytest.raises(ValueError, match="is not two texts"):
        model.predict("dog")


@pytest.mark.parametrize("task", [None, "classify", "tag"])
def test_exported_directory_loads_as_the_same_model(small_bert, task, tmp_path):
    data = [make_tagged_sentences(9, 0)] if task == "tag" else make_labeled_texts(9, 0)
    model = small_bert.finetune(*data, task=task) if task else small_bert
    model.export(tmp_path / "exported")
    loaded = fastnlp.load(tmp_path / "exported")
    assert type(loaded) is type(model) and loaded.weights.keys() == model.weights.keys()
    assert all(np.array_equal(array, loaded.weights[name]) for name, array in model.weights.items())
    assert loaded.embed("The café " * 30) == pytest.approx(model.embed("The café " * 30), abs=1e-5)
    with pytest.raises(FileExistsError):
        model.export(tmp_path / "exported")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "electra"}, "not 'electra'"),
        ({"architectures": ["BertForQuestionAnswering"]}, "BertForQuestionAnswering"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"num_hidden_layers": 3}, "lacks the weight bert.encoder.layer.2.attention.self.query"),
        ({"architectures": ["BertForTokenClassification"]}, "lacks the weight classifier.weight"),
        ({"intermediate_size": 9}, "has the shape"),
        (None, "pickled weights are never read"),
    ],
)
def test_unsupported_checkpoint_error_names_the_setting(small_bert, tmp_path, change, message):
    small_bert.export(directory := tmp_path / "exported")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | (change or {})))
    if change is None:
        (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        Bert.load(directory)


@pytest.mark.hub
def test_minilm_matches_transformers(load_from_hub):
    model = load_from_hub(Bert, "sentence-transformers/all-MiniLM-L6-v2")
    actual = model.embed("The café opens at 9.")
    assert actual[:4] == pytest.approx([0.04001, -0.06473, 0.00146, 0.02328], abs=1e-4)
    assert np.linalg.norm(actual) == pytest.approx(1, abs=1e-5)
    float_model = Bert.load("sentence-transformers/all-MiniLM-L6-v2", precision="float32")
    mean = model.token_vectors("The café opens at 9.").mean(axis=0)
    expected = pickle.loads(pickle.dumps(float_model)).embed("The café opens at 9.")
    assert expected == pytest.approx(mean / np.linalg.norm(mean), abs=1e-6)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.hub
def test_distilbert_classifier_matches_transformers(load_from_hub):
    model = load_from_hub(Bert, "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    assert model.logits("Not a dull moment.") == pytest.approx([-3.2423, 3.3888], abs=1e-3)
    assert model.predict(["A dull film.", "Not a dull moment."]) == ["NEGATIVE", "POSITIVE"]
