"""Selection by cross-entropy difference and by DSIR."""

import hashlib
import itertools
import random
import re

import numpy as np
import pytest

import fastnlp
from tests.pipeline.helpers import format_jsonl, read_jsonl

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
BUCKET_COUNT = 50


@pytest.mark.parametrize("method", ["moore-lewis", "dsir"])
def test_selection_finds_the_in_domain_records(crawl, train_sentences, tmp_path, method):
    options = {"like": [sentence[::-1] for sentence in train_sentences], "method": method}
    summary = fastnlp.select(crawl, tmp_path / "out", count=20, min_tokens=5, **options)
    assert summary.kept == 20
    assert np.mean([record["id"] % 4 == 3 for record in read_jsonl(tmp_path / "out/kept")]) > 0.9
    with pytest.raises(ValueError, match="cannot select 9,999 of"):
        fastnlp.select(crawl, tmp_path / "other", count=9999, **options)


def count_buckets(texts):
    counts = np.zeros(BUCKET_COUNT)
    for text in texts:
        words = re.findall(r"\w+|[^\w\s]+", text.lower())
        for feature in [*words, *map(" ".join, itertools.pairwise(words))]:
            counts[int(hashlib.sha256(feature.encode()).hexdigest(), 16) % BUCKET_COUNT] += 1
    return counts


def compute_log_probs(texts):
    counts = count_buckets(texts)
    return np.log(counts / counts.sum() + 1e-8)


def generate_texts(rng):
    """The last three are words around the size of one SHA-256 block."""
    texts = ["".join(rng.choices("aB_1²é\u0301 \x1c\xa0.,中😀", k=90)) for _ in range(40)]
    return texts + ["x" * length for length in (55, 56, 200)]


def test_dsir_weights_equal_the_reference_and_sampling_follows_the_seed(write_file, tmp_path):
    rng = random.Random(0)
    pool, like = generate_texts(rng), generate_texts(rng)
    bucket_weights = compute_log_probs(like) - compute_log_probs(pool)
    path = write_file(format_jsonl({"text": text} for text in pool), "pool.jsonl")
    options = {"like": like, "method": "dsir", "buckets": BUCKET_COUNT, "min_tokens": 0}
    fastnlp.select(path, tmp_path / "all", share=1, **options)
    actual = [record["importance"] for record in read_jsonl(tmp_path / "all/kept")]
    assert actual == pytest.approx([count_buckets([text]) @ bucket_weights for text in pool])
    for seed in (0, 1):
        fastnlp.select(path, tmp_path / str(seed), share=0.5, seed=seed, **options)
    assert read_jsonl(tmp_path / "0/kept") != read_jsonl(tmp_path / "1/kept")
