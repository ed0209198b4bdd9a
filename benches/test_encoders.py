"""BERT against transformers and onnxruntime, and the accuracy that pre-training adds."""

import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastnlp
from harness import Workload, compare_with_module, make_command_workload, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
HEADS = {
    "google-bert/bert-base-uncased": "ForMaskedLM",
    "distilbert/distilbert-base-uncased": "ForMaskedLM",
    "FacebookAI/roberta-base": "ForMaskedLM",
    MINILM: "",
    SENTIMENT: "ForSequenceClassification",
    "dslim/bert-base-NER": "ForTokenClassification",
}
TEXTS = ["Ada Lovelace didn't visit Zürich in 1843 — 北京 ?", "Fine", "A longer text , " * 20]

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("huggingface_hub"), reason="needs the hub"
)


def load_transformers(name: Any, head: str, **options: Any) -> tuple[Any, Any]:
    transformers = pytest.importorskip("transformers")
    model = getattr(transformers, f"AutoModel{head}").from_pretrained(name, **options)
    return transformers.AutoTokenizer.from_pretrained(name), model


def check_outputs(encoder: Any, name: Any, head: str) -> float:
    """Compares the outputs with those of transformers, and returns the largest difference."""
    tokenizer, peer = load_transformers(name, head)
    pairs = []
    for text in TEXTS:
        inputs = tokenizer(text, return_tensors="pt")
        outputs = peer(**inputs, output_hidden_states=True)
        pairs.append((encoder.token_vectors(text), outputs.hidden_states[-1][0]))
        if head == "ForSequenceClassification":
            pairs.append((encoder.logits(text), outputs.logits[0]))
        elif head == "ForTokenClassification":
            inputs = tokenizer(
                [f" {word}" for word in text.split()], is_split_into_words=True, return_tensors="pt"
            )
            first_tokens = [inputs.word_ids().index(index) for index in range(len(text.split()))]
            pairs.append(
                (
                    np.log(encoder.marginals(text)),
                    peer(**inputs).logits[0, first_tokens].log_softmax(1),
                )
            )
        elif head:
            inputs = tokenizer(f"{text} {tokenizer.mask_token}", return_tensors="pt")
            probabilities = [
                probability for _, probability in encoder.fill(f"{text} [MASK]", 50)[0]
            ]
            pairs.append(
                (np.log(probabilities), peer(**inputs).logits[0, -2].log_softmax(0).topk(50).values)
            )
    max_error = max(
        float(abs(actual - expected.detach().numpy()).max()) for actual, expected in pairs
    )
    assert max_error < 1e-3
    return max_error


@pytest.mark.parametrize("name", HEADS)
def test_outputs_match_transformers(name: str, tmp_path: Path) -> None:
    encoder = fastnlp.Bert.load(name)
    print(name, check_outputs(encoder, name, HEADS[name]))
    for task, head in [
        (None, HEADS[name]),
        ("classify", "ForSequenceClassification"),
        ("tag", "ForTokenClassification"),
    ]:
        data = ([["a"], ["b"]], [["x"], ["y"]]) if task == "tag" else (["a", "b"], ["x", "y"])
        model = (
            encoder.finetune(*data, task=task, epochs=1, freeze=encoder.options["layers"])
            if task
            else encoder
        )
        model.export(tmp_path / f"{task}")
        check_outputs(model, tmp_path / f"{task}", head)


@pytest.mark.parametrize("name", [MINILM, SENTIMENT, "FacebookAI/roberta-base"])
def test_a_step_has_the_gradients_of_transformers(name: str, tmp_path: Path) -> None:
    """One step of SGD on pairs moves each weight by its gradient."""
    from fastnlp.neural.models.bert.checkpoint_names import get_tensor_names

    torch = pytest.importorskip("torch")
    options = {"pairs": True, "optimizer": "sgd", "epochs": 1, "dropout": 0, "clip": 1e9}
    options |= {"precision": "float32"}
    data = list(zip(TEXTS, TEXTS[::-1], strict=True)), ["a", "b", "a"]
    base = fastnlp.Bert.load(name)
    before, after = (base.finetune(*data, learning_rate=rate, **options) for rate in (1e-30, 1))
    before.export(tmp_path / "before")
    tokenizer, peer = load_transformers(tmp_path / "before", "ForSequenceClassification")
    inputs = tokenizer(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt")
    peer(**inputs, labels=torch.tensor([0, 1, 0])).loss.backward()
    for weight_name, initial in before.weights.items():
        expected = torch.cat(
            [
                peer.get_parameter(tensor_name).grad
                for tensor_name in get_tensor_names(before._network, weight_name)
            ]
        ).numpy()
        actual = initial - after.weights[weight_name]
        np.testing.assert_allclose(
            actual.T if weight_name.endswith(".weight") else actual, expected, rtol=2e-3, atol=2e-5
        )


def batch_by_length(rows: list[Any], batch_size: int = 32) -> list[list[int]]:
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    return [order[index : index + batch_size] for index in range(0, len(order), batch_size)]


def prepare_embedding(tool: str, name: str, path: Path, count: int, variant: str) -> Workload:
    """The peers get batches of 32 that are sorted by length, which need little padding."""
    texts = [line.rpartition("\t")[2] for line in read_lines(path)[:count]]

    def format_mean_cosine(rows: Any) -> str:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return f"mean cosine {(rows[1:] * rows[:-1]).sum(axis=1).mean():.4f}"

    if tool == "fastnlp":
        precision = variant if variant in ("int16", "float32") else None
        model = fastnlp.Bert.load(name, truncate=True, precision=precision)
        if variant == "single":
            return Workload(
                lambda: np.array([model.embed(text) for text in texts]), format_mean_cosine
            )
        return Workload(lambda: model.embed(texts), format_mean_cosine)
    import tokenizers
    from huggingface_hub import hf_hub_download

    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256 if name == MINILM else 512)
    if tool == "onnxruntime":
        import onnxruntime

        file = "onnx/model_quantized.onnx" if variant == "int8" else "onnx/model.onnx"
        session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", file))

        def compute_hidden_states(ids: Any, mask: Any) -> Any:
            return session.run(
                None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            )[0]
    else:
        import torch

        peer = load_transformers(name, "")[1]

        @torch.inference_mode()
        def compute_hidden_states(ids: Any, mask: Any) -> Any:
            return peer(torch.from_numpy(ids), torch.from_numpy(mask))[0].numpy()

    def embed_texts() -> Any:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        vectors = {}
        for batch in batch_by_length(rows, 1 if variant == "single" else 32):
            ids = np.array(
                [rows[index] + [-1] * (len(rows[batch[0]]) - len(rows[index])) for index in batch]
            )
            mask = (ids >= 0).astype(np.int64)
            sums = (mask[:, None].astype(np.float32) @ compute_hidden_states(ids.clip(0), mask))[
                :, 0
            ]
            vectors.update(zip(batch, sums, strict=True))
        return np.array([vectors[index] for index in range(len(rows))])

    return Workload(embed_texts, format_mean_cosine)


@pytest.mark.parametrize(
    ("name", "corpus", "count", "peer", "variant", "target"),
    [
        (MINILM, "sst2", 1000, "transformers", "", 2.5),
        (MINILM, "sst2", 1000, "onnxruntime", "", 1.2),
        (MINILM, "sst2", 1000, "transformers", "float32", 2.5),
        (MINILM, "sst2", 1000, "onnxruntime", "float32", 1.2),
        (MINILM, "sst2", 1000, "onnxruntime", "int8", None),
        (MINILM, "sst2", 200, "onnxruntime", "single", None),
        (MINILM, "imdb", 100, "transformers", "", 2.5),
        (MINILM, "imdb", 100, "onnxruntime", "", 1.2),
        ("google-bert/bert-base-uncased", "sst2", 200, "transformers", "", 2.5),
        ("google-bert/bert-base-uncased", "sst2", 200, "transformers", "int16", None),
    ],
)
def test_embedding(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    name: str,
    corpus: str,
    count: int,
    peer: str,
    variant: str,
    target: float | None,
) -> None:
    job = f"{'MiniLM' if name == MINILM else 'BERT-base'}: embedding"
    names = {"": "", "int8": ", peer in int8", "single": " one text a call"}
    job += names.get(variant, f", ours in {variant}")
    arguments = [name, data(f"classify/{corpus}.train.tsv"), count, variant]
    compare_with_module(
        compare_benchmark,
        job,
        f"{count} of {corpus}",
        prepare_embedding,
        peer,
        arguments,
        target=target,
        rounds=3,
    )


def prepare_first_vector(tool: str) -> Workload:
    from huggingface_hub import hf_hub_download

    for file in ("tokenizer_config.json", "modules.json", "tokenizer.json", "model.safetensors"):
        directory = str(Path(hf_hub_download(MINILM, file)).parent)
    fastnlp.Bert.load(MINILM)
    programs = {
        "fastnlp": f"import fastnlp; fastnlp.Bert.load({directory!r}).embed('a text')",
        "transformers": "from transformers import AutoModel as M, AutoTokenizer as T; "
        f"inputs = T.from_pretrained({directory!r})('a text', return_tensors='pt'); "
        f"M.from_pretrained({directory!r})(**inputs)",
    }
    return make_command_workload([[sys.executable, "-c", programs[tool]]], [], lambda: "")


def test_startup(compare_benchmark: CompareBenchmark) -> None:
    compare_with_module(
        compare_benchmark,
        "MiniLM: process start to a vector",
        "one text",
        prepare_first_vector,
        "transformers",
        [],
        target=5,
        rounds=3,
    )


def prepare_finetuning(tool: str, train: Path, dev: Path) -> Workload:
    """One epoch on 1,600 sentences, in random batches of 32."""
    (labels, texts), (dev_labels, dev_texts) = (
        zip(*(line.split("\t") for line in read_lines(path)[:1600]), strict=True)
        for path in (train, dev)
    )
    if tool == "fastnlp":
        base = fastnlp.Bert.load(MINILM)
        return Workload(
            lambda: base.finetune(texts, labels, epochs=1, learning_rate=1e-4),
            lambda model: f"{model.evaluate(dev_texts, dev_labels).accuracy:.1%}",
        )
    import torch

    from fastnlp.neural.training.trainer import get_learning_rate_factor

    torch.manual_seed(0)
    tokenizer, peer = load_transformers(
        MINILM, "ForSequenceClassification", attention_probs_dropout_prob=0
    )

    def compute_logits(texts: Any) -> Any:
        return peer(**tokenizer(list(texts), padding=True, return_tensors="pt")).logits

    def train_epoch() -> None:
        optimizer = torch.optim.AdamW(peer.train().parameters(), 1e-4, (0.9, 0.99), fused=True)
        for step, start in enumerate(range(0, len(texts), 32)):
            optimizer.param_groups[0]["lr"] = 1e-4 * get_learning_rate_factor(
                step, len(texts) // 32
            )
            targets = torch.tensor([int(label == "pos") for label in labels[start : start + 32]])
            torch.nn.functional.cross_entropy(
                compute_logits(texts[start : start + 32]), targets
            ).backward()
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()

    @torch.inference_mode()
    def format_accuracy(_: object) -> str:
        peer.eval()
        predictions = torch.cat(
            [
                compute_logits(dev_texts[start : start + 32])
                for start in range(0, len(dev_texts), 32)
            ]
        ).argmax(1)
        return f"{np.mean(np.array(['neg', 'pos'])[predictions] == dev_labels):.1%}"

    return Workload(train_epoch, format_accuracy)


def test_finetuning(compare_benchmark: CompareBenchmark, data: GetDataPath) -> None:
    arguments = [data(f"classify/sst2.{part}.tsv") for part in ("train", "dev")]
    compare_with_module(
        compare_benchmark,
        "MiniLM: fine-tuning",
        "1600 of sst2",
        prepare_finetuning,
        "transformers",
        arguments,
        target=2,
        rounds=1,
    )


def test_minilm_on_sst2(data: GetDataPath, capsys: pytest.CaptureFixture[str]) -> None:
    """Prints a figure in docs/encoders.md, as does `test_pretraining_helps`."""
    start_time = time.perf_counter()
    model = fastnlp.Bert.load(MINILM).finetune(data("classify/sst2.train.tsv"))
    with capsys.disabled():
        print(
            f"{time.perf_counter() - start_time:.0f} s",
            model.evaluate(data("classify/sst2.dev.tsv")),
        )


@pytest.mark.parametrize("model_class", [fastnlp.Bert, fastnlp.Elmo])
def test_pretraining_helps(
    data: GetDataPath, model_class: Any, capsys: pytest.CaptureFixture[str]
) -> None:
    if model_class is fastnlp.Bert:
        lines = (
            line
            for part in ("train", "test")
            for line in read_lines(data(f"classify/imdb.{part}.tsv"))
        )
        texts = [line.partition("\t")[2].replace("<br />", " ") for line in lines]
        options = {"epochs": 3, "sequence_length": 64, "masked": 0.3}
    else:
        texts, options = read_lines(data("text/en.train.txt"))[:150_000], {"epochs": 1}
    trained = model_class.train(
        texts, layers=2, dim=128, vocab_size=8000, lowercase=True, **options
    )
    with capsys.disabled():
        print(f"{trained!r}, {sum(len(text.split()) for text in texts):,} words")
        print(*compare_with_untrained(data, trained), sep="\n")


def compare_with_untrained(data: GetDataPath, trained: Any) -> list[str]:
    model_class = type(trained)
    rows = []
    weights = trained._network.get_shapes().initialize_weights(0, 2)
    untrained = model_class(trained._text_model, trained._network, weights, {})
    labels, texts = zip(
        *(line.split("\t") for line in read_lines(data("classify/sst2.train.tsv"))[:1000]),
        strict=True,
    )
    blocks = data("tag/conll2000.train.conll").read_text().split("\n\n")[:1000]
    sentences = [[line.split("\t")[:2] for line in block.splitlines()] for block in blocks]
    # Without pre-training no layer is frozen, and a higher learning rate does better.
    for name, model, options in [
        ("with", trained, {}),
        ("without", untrained, {"freeze": None, "learning_rate": 1e-3}),
    ]:
        scores = [
            model.finetune(texts, labels, seed=seed, **options)
            .evaluate(data("classify/sst2.test.tsv"))
            .accuracy
            for seed in range(3)
        ]
        tagger = model.finetune(sentences, task="tag", **options)
        tagging = tagger.evaluate(data("tag/conll2000.test.conll"), target=1).accuracy
        rows.append(f"{name}: sst2 {np.mean(scores):.1%} {np.round(scores, 3)}, tags {tagging:.1%}")
    return rows
