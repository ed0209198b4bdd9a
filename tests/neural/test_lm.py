"""Training and using neural language models."""

import collections
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastnlp
from fastnlp import MixtureLM, NeuralLM, NgramLM
from fastnlp._internal.validation import get_choices
from fastnlp.neural.autograd import group_by_length
from fastnlp.neural.models.lm.network import LMArchitecture
from fastnlp.neural.models.lm.windows import ContextWindows, get_window_start

from .datasets import SMALL_LM_OPTIONS, make_copy_texts

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


@given(
    st.lists(st.integers(1, 30), max_size=6), st.integers(2, 9), st.booleans(), st.integers(1, 20)
)
def test_windows_predict_each_token_once(record_lengths, length, overlap, batch_tokens):
    offsets = np.cumsum([0, *record_lengths])
    windows = ContextWindows.from_records(
        np.zeros(offsets[-1], np.uint32), offsets, length, overlap=overlap
    )
    actual = []
    for batch in group_by_length(windows.lengths, batch_tokens, np.random.default_rng(0)):
        lengths = windows.lengths[batch]
        token_offsets, scored = windows.locate_tokens(batch)
        assert lengths.max() <= length and (np.diff(lengths) <= 0).all()
        window_starts = np.repeat(windows.starts[batch], lengths)
        actual += zip(token_offsets[scored], window_starts[scored], strict=True)
    assert sorted(actual) == [
        (
            start + index,
            start + (get_window_start(index, length) if overlap else index - index % length),
        )
        for start, record_length in zip(offsets, record_lengths, strict=False)
        for index in range(record_length - 1)
    ]


@pytest.fixture(scope="module")
def model(train_sentences):
    return NeuralLM.train(
        train_sentences, architecture="transformer", sequence_length=8, epochs=1, **SMALL_LM_OPTIONS
    )


@pytest.mark.parametrize("architecture", get_choices(LMArchitecture))
def test_every_architecture_learns_a_dependency_beyond_a_trigram(architecture):
    trained = NeuralLM.train(
        make_copy_texts(3000, 0),
        architecture=architecture,
        learning_rate=0.02,
        dropout=0,
        **SMALL_LM_OPTIONS,
    )
    assert trained.perplexity(make_copy_texts(200, 1)) == pytest.approx(32**0.2, rel=0.06)
    assert trained.history[-1].loss == pytest.approx(math.log(32) / 5, rel=0.1)
    assert trained.next_words("c x y", k=1)[0][0] == "c"


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_one_epoch_beats_the_unigram_perplexity(train_sentences, held_out_sentences, optimizer):
    unigram = NgramLM.train(train_sentences, order=1, vocab_size=300).perplexity(held_out_sentences)
    trained = NeuralLM.train(
        train_sentences,
        architecture="gru",
        epochs=1,
        optimizer=optimizer,
        batch_size=8,
        **SMALL_LM_OPTIONS,
    )
    assert trained.perplexity(held_out_sentences) < 0.9 * unigram


@pytest.mark.parametrize("bos", [True, False])
def test_token_scores_of_a_long_text_match_next_words(model, held_out_sentences, bos):
    tokens = " ".join(held_out_sentences[:3]).split()[:30]
    scores = model.token_scores(" ".join(tokens), bos=bos)
    for index, token in enumerate([*tokens, "</s>"]):
        probabilities = dict(model.next_words(tokens[:index], None, bos=bos))
        assert (
            sum(probabilities.values()) == pytest.approx(1, abs=1e-4) and "<s>" not in probabilities
        )
        assert math.log(probabilities.get(token, probabilities["<unk>"])) == pytest.approx(
            scores.log_probs[index], abs=1e-3
        )
        assert scores.oov[index] == (token not in probabilities)


def test_batch_scores_keep_record_order_and_skipped_records(model, held_out_sentences, tmp_path):
    texts = ["", *held_out_sentences[:20], ""]
    assert model.log_prob(texts) == pytest.approx(list(map(model.log_prob, texts)), abs=1e-3)
    assert model.log_prob([""], eos=False).tolist() == [0] and not len(model.log_prob([]))
    (tmp_path / "text").write_bytes(b"the\n\xff\nof the\n")
    actual = model.log_prob(fastnlp.Corpus(tmp_path / "text", errors="skip"), threads=1)
    assert actual == pytest.approx(
        [model.log_prob("the"), math.nan, model.log_prob("of the")], nan_ok=True
    )


def test_cached_generation_matches_uncached_predictions(model):
    text = model.generate("the", seed=3, max_tokens=40, temperature=0).split()
    for index in range(1, len(text)):
        assert text[index] == next(
            word for word, _ in model.next_words(text[:index]) if word != "<unk>"
        )
    assert model.generate(seed=1) == model.generate(seed=1) != model.generate(seed=2)


def test_top_p_samples_only_from_the_nucleus():
    lm = NgramLM.train(["a"] * 5 + ["b"] * 3 + ["c"] * 2, order=2, smoothing="mle")
    counts = collections.Counter(lm.generate(seed=seed, top_p=0.7) for seed in range(400))
    assert counts.keys() == {"a", "b"} and counts["a"] == pytest.approx(250, abs=30)
    assert {lm.generate(seed=seed, top_p=0.6, top_k=2) for seed in range(20)} == {"a"}


def test_mixture_with_ngrams_beats_both_components(
    model, train_sentences, held_out_sentences, tmp_path
):
    ngrams = NgramLM.train(train_sentences, order=2, vocab_size=300)
    MixtureLM.tune([model, ngrams], held_out_sentences).save(tmp_path / "mixed")
    mixed = fastnlp.load(tmp_path / "mixed")
    assert mixed.perplexity(held_out_sentences) < min(
        component.perplexity(held_out_sentences) for component in (model, ngrams)
    )
    assert mixed.generate("the", seed=0).startswith("the")


def test_training_accepts_a_subword_tokenizer_and_initial_vectors(train_sentences):
    tokenizer = fastnlp.Tokenizer.train(train_sentences, vocab_size=300)
    trained = NeuralLM.train(iter(train_sentences[:200]), tokenizer=tokenizer, dim=8, epochs=1)
    assert trained.generate("The list", seed=0).startswith("The list")
    vectors = fastnlp.WordVectors.from_arrays(["a", "z"], [[1, -2], [0, 0]])
    initialized = NeuralLM.train(["a b"], vectors=vectors, dim=2, learning_rate=1e-9)
    first, second = initialized.weights["embedding"][initialized.vocabulary.index("a")]
    assert second == pytest.approx(-2 * first, rel=1e-4)


@pytest.fixture
def write_gpt2(tmp_path, train_sentences):
    """Returns a function that writes a random GPT-2 checkpoint, and returns its directory."""
    tokenizer = fastnlp.Tokenizer.train(
        train_sentences, vocab_size=270, special_tokens=["<|endoftext|>"]
    )
    tokenizer.export(tmp_path / "tokenizer.json")
    eos_id = tokenizer.token_to_id("<|endoftext|>")
    config = {"n_layer": 1, "n_embd": 4, "n_head": 2, "n_positions": 16, "vocab_size": 270}
    config |= {"bos_token_id": eos_id, "eos_token_id": eos_id}
    shapes = {"wte.weight": (270, 4), "wpe.weight": (16, 4)}
    layers = {
        "attn.c_attn": (4, 12),
        "attn.c_proj": (4, 4),
        "mlp.c_fc": (4, 16),
        "mlp.c_proj": (16, 4),
    }
    for name, shape in (layers | {"ln_1": (4,), "ln_2": (4,), "ln_f": (4,)}).items():
        name = name if name == "ln_f" else f"h.0.{name}"
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    save_file = pytest.importorskip("safetensors.numpy").save_file

    def write_checkpoint(omitted_tensor="", dtype=np.float32, **changes):
        tensors = {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
        tensors.pop(omitted_tensor, None)
        save_file(tensors, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        return tmp_path

    return write_checkpoint


def test_gpt2_directory_loads_and_invalid_ones_are_rejected(write_gpt2, tmp_path):
    loaded = fastnlp.load(write_gpt2(dtype=np.float16))
    assert len(loaded.next_words("é", None)) == 270 and not loaded.token_scores("é\0").oov.any()
    loaded.save(tmp_path / "saved")
    assert fastnlp.load(tmp_path / "saved").log_prob("a text" * 9) == loaded.log_prob("a text" * 9)
    with pytest.raises(fastnlp.FormatError, match=r"lacks the weight .*h\.0\.ln_2\.bias"):
        NeuralLM.load(write_gpt2("h.0.ln_2.bias"))
    with pytest.raises(fastnlp.FormatError, match=r"wte\.weight has the shape"):
        NeuralLM.load(write_gpt2(n_embd=8))
    with pytest.raises(ValueError, match="activation_function='relu'"):
        NeuralLM.load(write_gpt2(activation_function="relu"))


@pytest.mark.hub
def test_distilgpt2_matches_transformers(load_from_hub):
    loaded = load_from_hub(NeuralLM, "distilbert/distilgpt2")
    actual = loaded.token_scores("The café opens at 9.").log_probs
    assert actual == pytest.approx(
        [-4.5454, -12.3752, -6.1464, -2.0331, -2.5118, -3.1349, -7.8748], abs=1e-3
    )
