"""Every SIMD level trains and runs the same models, up to rounding."""

import functools
import json
import os
import subprocess
import sys

import pytest

#: The levels of x86-64. A processor that lacks the requested level falls back to its widest one.
LEVELS = ["avx512", "avx2", "sse4.2", "baseline"]
SCRIPT = """
import json, sys, warnings
import fastnlp

warnings.simplefilter("ignore")
results = {"level": fastnlp.info()["simd"]}
if results["level"] == sys.argv[1]:
    texts = ["red sky at night", "cold hands warm heart", "no pain no gain", "time is money"] * 4
    pairs = list(zip(texts, texts[::-1]))
    # SGD, unlike Adam, does not amplify the rounding errors of gradients that are almost zero.
    options = dict(dim=36, layers=1, epochs=2, batch_size=8, optimizer="sgd", learning_rate=0.1)
    for precision in ("float32", "int16"):
        options["precision"] = precision
        outputs = results[precision] = {}
        for name in ("lstm", "gru", "transformer"):
            lm = fastnlp.NeuralLM.train(texts, architecture=name, **options)
            outputs[name] = [*lm.log_prob(texts), dict(lm.next_words("red sky", None))["at"]]
        translator = fastnlp.Seq2Seq.train(pairs, vocab_size=280, **options)
        outputs["seq2seq"] = translator.log_prob(pairs).tolist()
        for encoder_class in (fastnlp.Bert, fastnlp.Elmo):
            encoder = encoder_class.train(texts, **options)
            outputs[encoder_class.__name__] = encoder.embed(texts[0]).tolist()
print(json.dumps(results, default=float))
"""


@functools.cache
def run_at_level(level):
    environment = os.environ | {"FASTNLP_SIMD": level}
    command = [sys.executable, "-c", SCRIPT, level]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-4), ("int16", 5e-3)])
def test_every_supported_level_matches_the_baseline(precision, tolerance):
    expected = run_at_level("baseline")["float32"]
    supported_levels = [level for level in LEVELS if run_at_level(level)["level"] == level]
    assert "baseline" in supported_levels
    for level in supported_levels:
        for name, actual in run_at_level(level)[precision].items():
            assert actual == pytest.approx(expected[name], abs=tolerance), (level, name)
