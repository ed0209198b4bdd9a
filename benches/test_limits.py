"""Reaches each limit in docs/models.md, in a process with 2 GB for data and a one-minute timeout.

Each call must finish or raise `ValueError`. tests/contracts/test_trainers.py tests options that
exceed their limits.
"""

import itertools
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

PRELUDE = """
import sys, warnings
from fastnlp import *
warnings.simplefilter("ignore")
texts, limits = open(sys.argv[1]).read().splitlines(), {"memory": "1GB"}
sample, labels = texts[:200], [str(index % 3) for index in range(len(texts))]
pairs = [(text, text.upper()) for text in sample]
make_tagged = lambda count: [[(f"w{index}", f"t{index}")] for index in range(count)]
long_text, long_word = " ".join(texts) * 100, "ab" * 10**7
"""
CALLS = {
    "order 64": "NgramLM.train(texts, order=64, **limits).compact().perplexity(texts)",
    "a record of 20 MB": "NgramLM.train([long_text], **limits).log_prob(long_text)",
    "a record past 1 GiB": "NgramLM.train('/dev/zero', **limits)",
    **{
        f"a word of 20 MB in {model}": f"Tokenizer.train([*sample, long_word], vocab_size=500, "
        f"model={model!r}, **limits).encode(long_word)"
        for model in ("bpe", "wordpiece", "unigram")
    },
    "2^24 tokens": "Tokenizer.train(texts, vocab_size=2**24, **limits)",
    "2^16 dimensions": "Word2Vec.train(texts, dim=2**16, epochs=1, **limits)",
    "a window of 10,000": "Word2Vec.train([' '.join(sample)], window=10_000, epochs=1, **limits)",
    "20,000 clusters": "BrownClusters.train([' '.join(map(str, range(30_000)))], "
    "clusters=20_000, **limits)",
    "sides of 1,000 tokens": "Aligner.train([[' '.join(long_text[:9999].split()[:1000])] * 2] * 4, "
    "**limits)",
    "4,096 tags in an HMM": "HMM.train(make_tagged(4096), **limits).tag_batch(sample[:5])",
    "4,096 tags in a CRF": "CRF.train(make_tagged(4096), iterations=1, **limits)"
    ".tag_batch(sample[:5])",
    "4,097 tags": "HMM.train(make_tagged(4097), **limits)",
    "a sentence of 20 MB": "CRF.train(make_tagged(12), **limits).tag(long_text)",
    "2^24 buckets": "NaiveBayes.train(texts, labels, buckets=2**24, **limits).predict(long_text)",
    "2^28 buckets": "LogisticRegression.train(texts, labels, buckets=2**28, **limits)",
    "2^28 buckets in fastText": "FastText.train(texts, labels, buckets=2**28, **limits)",
    "2^16 dimensions in fastText": "FastText.train(texts, labels, dim=2**16, epochs=1, **limits)",
    "10,000 topics": "LDA.train(texts, topics=10_000, iterations=2, **limits).transform(long_text)",
    "10,000 topics in PLSA": "PLSA.train(texts, topics=10_000, iterations=2, **limits)",
    "a beam of 10,000": "NoisyChannel.train(pairs, **limits).translate(sample[0], beam=10_000)",
    "a network of 2^14": "NeuralLM.train(sample, dim=2**14, **limits)",
    "sequences of 8,192": "NeuralLM.train([long_text[:10**5]], architecture='transformer', dim=32, "
    "layers=1, sequence_length=8192, epochs=1, batch_size=1, **limits)",
    "4,096 threads": "NgramLM.train(texts * 50, threads=4096, **limits)",
}


@pytest.mark.parametrize("name", CALLS)
def test_limit(
    data: Callable[[str], Path], workspace: Path, name: str, capsys: pytest.CaptureFixture[str]
) -> None:
    with data("text/en.test.txt").open("rb") as lines:
        (workspace / "limits.txt").write_bytes(b"".join(itertools.islice(lines, 2000)))
    code = f"{PRELUDE}\ntry:\n    {CALLS[name]}\nexcept ValueError as error:\n    print(error)"
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", code, workspace / "limits.txt"],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )
    assert process.returncode == 0, process.stderr[-500:]
    with capsys.disabled():
        print(
            f"\n{name}: {time.perf_counter() - start_time:.1f} s {process.stdout.strip()}", end=""
        )
