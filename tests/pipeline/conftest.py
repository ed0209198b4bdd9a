import gzip
import json
import statistics

import pytest

import fastnlp
from tests.pipeline.helpers import SENTENCE_PAIRS


@pytest.fixture(scope="session")
def direction_classifier(train_sentences):
    """Labels English as "en", and reversed English as "ne"."""
    sentences = train_sentences[:300]
    texts = [*sentences, *(sentence[::-1] for sentence in sentences)]
    return fastnlp.FastText.train(texts, ["en"] * 300 + ["ne"] * 300, dim=8)


@pytest.fixture(scope="session")
def language_classifier():
    """Labels the sides of `SENTENCE_PAIRS` as "en" and "fr"."""
    sentences = [sentence for pair in SENTENCE_PAIRS for sentence in pair]
    return fastnlp.NaiveBayes.train(sentences, ["en", "fr"] * 4)


@pytest.fixture(scope="session")
def aligner():
    return fastnlp.Aligner.train(SENTENCE_PAIRS * 9)


@pytest.fixture(scope="session")
def texts(held_out_sentences):
    """Sentences, of which every fourth is reversed."""
    return [text[::-1] if index % 4 == 3 else text for index, text in enumerate(held_out_sentences)]


@pytest.fixture(scope="session")
def max_perplexity(lm, texts):
    """A bound that keeps some of `texts`, and is not within rounding of any of their scores."""
    return statistics.mean(sorted(lm.scores(texts).perplexity.tolist())[len(texts) // 3 :][:2])


@pytest.fixture
def crawl(tmp_path, texts):
    """`texts` as three shards: a compressed one, one in a subdirectory and an empty one."""
    (tmp_path / "in" / "deep").mkdir(parents=True)
    lines = [
        f'{{"id":{index},  "big": 1.10, "text": {json.dumps(text)}}}\n'
        for index, text in enumerate(texts)
    ]
    (tmp_path / "in/a.jsonl.gz").write_bytes(gzip.compress("".join(lines[:70]).encode()))
    (tmp_path / "in/deep/a.jsonl").write_text("".join(lines[70:]))
    (tmp_path / "in/empty.jsonl.gz").write_bytes(gzip.compress(b""))
    return fastnlp.Corpus(tmp_path / "in/**/*.jsonl*")
