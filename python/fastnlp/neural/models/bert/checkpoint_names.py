"""The names that transformers and sentence-transformers use for options, weights and modules."""

from typing import NamedTuple

from ..encoder import HeadType
from .network import BertNetwork

#: The suffix of the transformers class with each type of head.
HEAD_SUFFIXES: dict[HeadType, str] = {
    "texts": "ForSequenceClassification",
    "words": "ForTokenClassification",
}
POOLING_MODES = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens"}
SENTENCE_MODULES = ("Transformer", "Pooling", "Normalize")

_BERT_CONFIG_KEYS = {
    "dim": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "inner": "intermediate_size",
    "words": "vocab_size",
    "positions": "max_position_embeddings",
}
_DISTILBERT_CONFIG_KEYS = _BERT_CONFIG_KEYS | {
    "dim": "dim",
    "layers": "n_layers",
    "heads": "n_heads",
    "inner": "hidden_dim",
}
_EMBEDDING_NAMES = {"embedding": "word", "positions": "position", "segments": "token_type"}
_BERT_SUBLAYERS = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "mix": ["attention.output.dense"],
    "norm1": ["attention.output.LayerNorm"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
    "norm2": ["output.LayerNorm"],
}
_DISTILBERT_SUBLAYERS = {
    "qkv": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    "mix": ["attention.out_lin"],
    "norm1": ["sa_layer_norm"],
    "up": ["ffn.lin1"],
    "down": ["ffn.lin2"],
    "norm2": ["output_layer_norm"],
}


class _HeadLayerNames(NamedTuple):
    bert: str
    distilbert: str
    roberta: str


_HEAD_LAYERS = {
    "masked.hidden": _HeadLayerNames(
        "cls.predictions.transform.dense", "vocab_transform", "lm_head.dense"
    ),
    "masked.norm": _HeadLayerNames(
        "cls.predictions.transform.LayerNorm", "vocab_layer_norm", "lm_head.layer_norm"
    ),
    "embedding": _HeadLayerNames("cls.predictions", "vocab_projector", "lm_head"),
    "next": _HeadLayerNames(*["cls.seq_relationship"] * 3),
    "pooler": _HeadLayerNames("bert.pooler.dense", "pre_classifier", "classifier.dense"),
    "labels": _HeadLayerNames("classifier", "classifier", "classifier.out_proj"),
}


def get_config_keys(family: str) -> dict[str, str]:
    """Returns the key in config.json of each integer field of `BertNetwork`."""
    return _DISTILBERT_CONFIG_KEYS if family == "distilbert" else _BERT_CONFIG_KEYS


def get_activation_key(family: str) -> str:
    """Returns the key of the activation function in config.json."""
    return "activation" if family == "distilbert" else "hidden_act"


def get_tensor_names(network: BertNetwork, weight_name: str) -> list[str]:
    """Returns the names of the checkpoint's tensors whose concatenation is `weight_name`."""
    prefix = network.family.removeprefix("xlm-")
    if weight_name in _EMBEDDING_NAMES:
        return [f"{prefix}.embeddings.{_EMBEDDING_NAMES[weight_name]}_embeddings.weight"]
    if "." in weight_name:
        layer_name, _, suffix = weight_name.replace(".gain", ".weight").rpartition(".")
    else:
        layer_name, suffix = weight_name, "weight"
    if layer_name == "first":
        return [f"{prefix}.embeddings.LayerNorm.{suffix}"]
    if names := _HEAD_LAYERS.get(layer_name):
        # Every family names a token classification head as BERT does.
        return [f"{names.bert if network.head == 'words' else getattr(names, prefix)}.{suffix}"]
    layer, sublayer = layer_name.split(".")
    if prefix == "distilbert":
        stack, sublayers = "transformer", _DISTILBERT_SUBLAYERS
    else:
        stack, sublayers = "encoder", _BERT_SUBLAYERS
    return [f"{prefix}.{stack}.layer.{layer}.{name}.{suffix}" for name in sublayers[sublayer]]
