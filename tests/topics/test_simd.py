"""Gibbs sampling at each SIMD level that the processor supports.

Levels round differently, so their chains diverge. Each level is therefore compared with the true
topics and with the other levels' perplexity, not bit by bit.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from fastnlp import LDA, AuthorTopics
from tests.topics.support import generate_authored_counts

SIMD_LEVELS = ("avx512", "avx2", "sse4.2", "baseline")
#: Reads and writes pickles. A level that the processor lacks falls back to another, and gives None.
TRAINING_SCRIPT = """
import os, pickle, sys
import fastnlp

cases = pickle.load(sys.stdin.buffer)
models = None
if fastnlp.info()["simd"] == os.environ["FASTNLP_SIMD"]:
    models = {
        name: [model_class.train(*arguments, threads=threads, **options) for threads in (1, 2)]
        for name, (model_class, arguments, options) in cases.items()
    }
pickle.dump(models, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def models_by_level(synthetic):
    """For each supported level and each kernel, the models from one thread and from two."""
    counts = synthetic.counts[:800]
    cases = {
        # Under 30,000 tokens, the corpus is one cell and tokens are drawn one at a time.
        "exact": (LDA, [counts[:450]], {"topics": 4, "iterations": 150}),
        "streams": (LDA, [counts], {"topics": 4, "iterations": 150}),
        # Rows of more than four blocks use a loop that is not unrolled.
        "wide": (LDA, [counts], {"topics": 45, "iterations": 40}),
        "sparse": (LDA, [counts], {"topics": 300, "iterations": 30}),
        "coauthors": (
            AuthorTopics,
            generate_authored_counts(synthetic.topic_word, 2),
            {"topics": 4, "iterations": 100},
        ),
    }
    results = {}
    for level in SIMD_LEVELS:
        process = subprocess.run(
            [sys.executable, "-c", TRAINING_SCRIPT],
            input=pickle.dumps(cases),
            env=os.environ | {"FASTNLP_SIMD": level},
            capture_output=True,
        )
        assert process.returncode == 0, process.stderr.decode()
        if (models := pickle.loads(process.stdout)) is not None:
            results[level] = models
    assert "baseline" in results
    return results


@pytest.mark.parametrize("kernel", ["exact", "streams", "coauthors"])
def test_every_level_recovers_the_true_topics(models_by_level, synthetic, kernel):
    for level, models in models_by_level.items():
        model, _ = models[kernel]
        distances = abs(synthetic.topic_word[:, None] - model.topic_word).sum(axis=2)
        assert distances.min(axis=1).max() < 0.2, level


@pytest.mark.parametrize("kernel", ["exact", "streams", "wide", "sparse", "coauthors"])
def test_every_level_reaches_the_same_perplexity(models_by_level, synthetic, kernel):
    scores = {
        level: models[kernel][0].evaluate(synthetic.counts[800:])
        for level, models in models_by_level.items()
    }
    for level, actual in scores.items():
        assert actual.perplexity == pytest.approx(scores["baseline"].perplexity, rel=0.03), level
        assert actual.perplexity < 0.8 * actual.unigram_perplexity, level


def test_every_level_is_independent_of_threads(models_by_level):
    for level, models in models_by_level.items():
        for kernel, (sequential, parallel) in models.items():
            assert np.array_equal(sequential.topic_word, parallel.topic_word), (level, kernel)
