"""The contract of long calls: threads, memory, disk, Ctrl-C, fork and progress."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastnlp import NgramCounts, NgramLM

SIMD_LEVELS = ("avx512", "avx2", "sse4.2", "baseline")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")


def start_python(code, *arguments, **options):
    command = [sys.executable, "-c", f"import sys, fastnlp\n{code}", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def read_output(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output


@pytest.mark.filterwarnings("ignore:`memory` may be exceeded")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": 1},
        {"order": 2, "smoothing": "add-k"},
        {"order": 4, "prune": [3, 3, 4]},
        {"order": 12, "smoothing": "stupid-backoff"},
        {"order": 6, "tokenizer": "chars"},
    ],
)
def test_the_model_is_the_same_at_any_budget_and_thread_count(
    large_file, tmp_path, serialize_model, options
):
    expected = serialize_model(NgramLM.train(large_file, threads=1, **options))
    (tmp_path / "spill").mkdir()
    for limits in ({"threads": 7}, {"memory": "2MB"}, {"memory": "100MB", "threads": 3}):
        model = NgramLM.train(large_file, temp_dir=tmp_path / "spill", **limits, **options)
        assert serialize_model(model) == expected
        assert not list((tmp_path / "spill").iterdir())


def test_a_segment_may_end_inside_a_record(large_file, serialize_model):
    single_record = [large_file.read_text().replace("\n", " ")]
    assert serialize_model(NgramCounts.train(single_record, memory="4MB")) == serialize_model(
        NgramCounts.train(single_record)
    )


def test_every_simd_level_gives_the_same_bytes(large_file):
    code = """
import hashlib, pickle, pathlib
lm = fastnlp.NgramLM.train(sys.argv[1], order=4)
scores = lm.log_prob(pathlib.Path(sys.argv[1]), bos=False)
texts = pathlib.Path(sys.argv[1]).read_text().replace("w1", "é'日").splitlines()
scores = scores, fastnlp.Tokenizer.train(texts, vocab_size=500).encode(texts).values
print(fastnlp.info()["simd"], hashlib.sha256(pickle.dumps((lm, scores))).hexdigest())"""
    runs = [
        read_output(
            start_python(code, large_file, env=os.environ | {"FASTNLP_SIMD": level})
        ).split()
        for level in SIMD_LEVELS
    ]
    assert runs[-1][0] == "baseline" and len({digest for _, digest in runs}) == 1


def test_every_simd_level_reaches_the_same_losses(large_file):
    code = """
lines = open(sys.argv[1]).read().splitlines()[:2000]
pairs = [(line, line.upper()) for line in lines]
for model in ("skipgram", "cbow"):
    print(fastnlp.Word2Vec.train(lines, model=model, dim=20, sample=0).losses[-1])
for model in ("hmm", "fast_align"):
    print(fastnlp.Aligner.train(pairs, model=model).history[-1].forward)
hmm = fastnlp.HMM.train_unsupervised(lines, states=20)
print(hmm.history[-1], hmm.lattice(lines).viterbi().score.sum())
tagged = [[(word, word[-1]) for word in line.split()] for line in lines[:300]]
print(fastnlp.CRF.train(tagged, tolerance=1e-5).history[-1])
print(fastnlp.PLSA.train(lines, topics=11, iterations=5).perplexity(lines))"""
    expected, *lower_levels = (
        read_output(
            start_python(code, large_file, env=os.environ | {"FASTNLP_SIMD": level})
        ).split()
        for level in SIMD_LEVELS
    )
    for actual in lower_levels:
        assert list(map(float, actual)) == pytest.approx(list(map(float, expected)), rel=1e-3)


@linux_only
def test_training_stays_within_the_memory_budget(large_file, tmp_path):
    code = """
get_peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
train, before = fastnlp.NgramLM.train, get_peak()
lm = train(sys.argv[1], order=8, memory=int(sys.argv[3]))
lm.save(sys.argv[2])
lm.export("/dev/null")
print(get_peak() - before)"""
    budget = 24 << 20
    assert int(read_output(start_python(code, large_file, tmp_path / "model", budget))) < budget
    assert (tmp_path / "model").stat().st_size > 1.5 * budget


@linux_only
def test_a_full_disk_is_an_error_and_leaves_no_partial_file(large_file, tmp_path):
    (tmp_path / "spill").mkdir()
    (tmp_path / "model").write_text("old")
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
for call in (
    lambda: fastnlp.NgramLM.train(sys.argv[1], memory="8MB", temp_dir="spill"),
    lambda: fastnlp.NgramLM.train(sys.argv[1]).save("model"),
):
    try:
        call()
    except OSError as error:
        print(error)"""
    spill_error, save_error = read_output(start_python(code, large_file, cwd=tmp_path)).splitlines()
    assert "'spill'" in spill_error and "temp_dir" in spill_error and "'model'" in save_error
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "spill"]
    assert (tmp_path / "model").read_text() == "old"


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "fastnlp.NgramLM.train('-')",
        "fastnlp.Word2Vec.train(sys.argv[1], epochs=10**6, min_count=1)",
        "fastnlp.Aligner.train([('a b ' * 500, 'c d ' * 500)] * 99, iterations=10_000)",
        "lm.perplexity(itertools.repeat('a b'))",
        "lm.perplexity(fastnlp.Corpus([sys.argv[1]] * 50_000))",
    ],
)
def test_ctrl_c_stops_an_endless_call(large_file, call):
    code = f"""
import itertools, signal, time
lm = fastnlp.NgramLM.train(["a b"])
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
start_time = time.monotonic()
try:
    {call}
except KeyboardInterrupt:
    assert time.monotonic() - start_time < 5.5, "the call ignored the signal for 5 seconds"
    print("interrupted", len(lm.log_prob(["a"] * 100_000)))"""
    reader, writer = os.pipe()
    try:
        assert read_output(start_python(code, large_file, stdin=reader)) == "interrupted 100000\n"
    finally:
        os.close(reader)
        os.close(writer)


def train_and_score(path):
    return NgramLM.train(path, order=2, threads=3).perplexity(path, threads=3)


@linux_only
def test_threads_work_after_fork(large_file):
    expected = train_and_score(large_file)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(train_and_score, [large_file] * 2).get(120) == [expected] * 2


def test_calls_work_from_several_threads_and_from_inside_a_source(lm, train_sentences):
    expected = lm.log_prob(train_sentences).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda _: lm.log_prob(train_sentences).tolist(), range(8)))
            == [expected] * 8
        )
    nested = (text for text in train_sentences if lm.log_prob([text])[0] < 0)
    assert lm.log_prob(nested).tolist() == expected


def test_progress_is_shown_on_request(lm, capsys):
    def generate_slowly():
        for _ in range(3):
            yield from ["the class"] * 10_000
            time.sleep(0.06)

    lm.perplexity(generate_slowly())
    assert capsys.readouterr().err == ""
    lm.perplexity(generate_slowly(), progress=True)
    assert "reading" in capsys.readouterr().err
