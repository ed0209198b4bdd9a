"""The presets that reproduce CCNet's and datatrove's scores."""

import io
import random
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import fastnlp
from fastnlp.pipeline import Label, Perplexity, Pipeline

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
SPECIAL_STRINGS = [
    *"ÉİΣςß\u0301\u0344\n\t\r\x00\x1c\x85\xa0\u2003\u2028 ٣１7.,—…„«»，．～〈〉［中한😀ﬁ",
    "</s>",
    "3.14",
    "1,5",
]
#: CCNet's replacements for the punctuation in `SPECIAL_STRINGS`, after NFD.
PUNCTUATION = dict(zip("„«»，～\u3008\u3009", '""",~<>', strict=True))
PUNCTUATION |= {"—": " - ", "…": "...", "．": ". "}


class CcnetModels(NamedTuple):
    directory: Path
    sentencepiece: Any
    kenlm: Any


@pytest.fixture(scope="module")
def documents(held_out_sentences):
    rng = random.Random(0)
    documents = ["", " ", "\n".join(held_out_sentences * 3)]
    for sentence in held_out_sentences:
        characters = list(sentence.title())
        for _ in range(rng.randrange(8)):
            index = rng.choice([0, len(characters), rng.randrange(len(characters))])
            characters.insert(index, rng.choice(SPECIAL_STRINGS))
        documents.append("".join(characters))
    return documents


@pytest.fixture(scope="module")
def models(train_sentences, documents, tmp_path_factory):
    """As in CCNet, the language model knows some pieces that the tokenizer does not."""
    sentencepiece, kenlm = pytest.importorskip("sentencepiece"), pytest.importorskip("kenlm")
    directory, model_file = tmp_path_factory.mktemp("ccnet"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(train_sentences),
        model_writer=model_file,
        vocab_size=500,
        minloglevel=2,
    )
    (directory / "en.sp.model").write_bytes(model_file.getvalue())
    tokenizer = sentencepiece.SentencePieceProcessor(model_proto=model_file.getvalue())
    lines = [
        " ".join(tokenizer.encode_as_pieces(text.replace("\0", "")))
        for text in train_sentences + documents[::2]
    ]
    fastnlp.NgramLM.train(lines).export(directory / "en.arpa.bin", "kenlm")
    return CcnetModels(directory, tokenizer, kenlm.Model(str(directory / "en.arpa.bin")))


def compute_perplexities(models, preset, documents):
    tokenizer_path = models.directory / "en.sp.model"
    step = Perplexity(models.directory / "en.arpa.bin", tokenizer=tokenizer_path, preset=preset)
    return Pipeline([step]).scores(documents)["perplexity"].tolist()


def compute_reference_perplexity(models, document):
    normalized = "".join(
        PUNCTUATION.get(character, character)
        for character in unicodedata.normalize("NFD", document.strip().lower())
        if unicodedata.category(character) not in ("Mn", "Cc")
    )
    line = " ".join(models.sentencepiece.encode_as_pieces(re.sub(r"\d", "0", normalized)))
    return round(10 ** (-models.kenlm.score(line) / (len(line.split()) + 1)), 1)


def test_perplexity_equals_ccnets(models, documents):
    expected = [compute_reference_perplexity(models, document) for document in documents]
    assert compute_perplexities(models, "ccnet", documents) == expected


def test_perplexity_equals_datatroves(models, documents):
    peer = pytest.importorskip("datatrove.utils.perplexity").KenlmModel("", "")
    peer.tokenizer._model = models.sentencepiece
    peer._model = models.kenlm
    documents = [*documents, *(f"a{character}b" for character in peer.unicode_punct)]
    expected = list(map(peer.get_perplexity, documents))
    assert compute_perplexities(models, "datatrove", documents) == expected


@pytest.mark.parametrize(
    ("preset", "newline", "decimals"), [("datatrove", " ", 9), ("ccnet", "", 2)]
)
def test_label_scores_equal_fasttexts(
    labeled_texts, documents, tmp_path, preset, newline, decimals
):
    fasttext = pytest.importorskip("fasttext")
    path = tmp_path / "model.bin"
    options = {"tokenizer": "whitespace", "lowercase": False, "dim": 8, "buckets": 5000}
    fastnlp.FastText.train(*labeled_texts[0], char_ngrams=(2, 3), **options).export(path)
    peer = fasttext.load_model(str(path))
    expected = [peer.predict(document.replace("\n", newline)) for document in documents]
    actual = Pipeline([Label(path, preset=preset)]).scores(documents)
    assert [f"__label__{label}" for label in actual["label"]] == [
        labels[0] for labels, _ in expected
    ]
    expected_scores = [probabilities.round(decimals)[0] for _, probabilities in expected]
    assert actual["label_score"] == pytest.approx(expected_scores, abs=1e-4)
