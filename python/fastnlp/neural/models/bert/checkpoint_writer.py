"""Writes a checkpoint that transformers and sentence-transformers can load."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .... import _core
from ...._internal.arrays import FloatArray
from ....subword import Tokenizer
from .checkpoint_names import (
    HEAD_SUFFIXES,
    POOLING_MODES,
    SENTENCE_MODULES,
    get_activation_key,
    get_config_keys,
    get_tensor_names,
)
from .network import BertNetwork

_CLASS_PREFIXES = {
    "bert": "Bert",
    "distilbert": "DistilBert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
}


def write_bert(
    directory: Path,
    tokenizer: Tokenizer,
    network: BertNetwork,
    weights: Mapping[str, FloatArray],
    is_multi_label: bool,
) -> None:
    """Writes the checkpoint's files into `directory`, which exists and is empty."""
    tensors: dict[str, FloatArray] = {}
    for name, array in weights.items():
        tensor_names = get_tensor_names(network, name)
        parts = np.split(array.T if name.endswith(".weight") else array, len(tensor_names))
        tensors |= dict(zip(tensor_names, map(np.ascontiguousarray, parts), strict=True))
    _core.write_safetensors(directory / "model.safetensors", tensors)
    tokenizer.export(directory / "tokenizer.json")
    json_files = {
        "config.json": _make_model_config(tokenizer, network, is_multi_label),
        "tokenizer_config.json": _make_tokenizer_config(tokenizer, network),
        **_make_sentence_configs(network),
    }
    (directory / "1_Pooling").mkdir()
    for filename, contents in json_files.items():
        _core.write_atomically(directory / filename, json.dumps(contents, indent=2).encode())


def _get_class_suffix(network: BertNetwork) -> str:
    if network.head:
        return HEAD_SUFFIXES[network.head]
    if "next" in network.extras:
        return "ForPreTraining"
    return "ForMaskedLM" if "masked" in network.extras else "Model"


def _make_model_config(
    tokenizer: Tokenizer, network: BertNetwork, is_multi_label: bool
) -> dict[str, Any]:
    config = {
        key: getattr(network, field) for field, key in get_config_keys(network.family).items()
    }
    # RoBERTa's position ids start after its padding id.
    pad_id = (
        network.first_position - 1
        if network.first_position
        else tokenizer.special_tokens.get("[PAD]")
    )
    config |= {
        "model_type": network.family,
        "architectures": [_CLASS_PREFIXES[network.family] + _get_class_suffix(network)],
        get_activation_key(network.family): "gelu" if network.exact_gelu else "gelu_new",
        "layer_norm_eps": network.epsilon,
        "type_vocab_size": network.segments,
        "pad_token_id": pad_id,
    }
    if network.head:
        config["id2label"] = dict(enumerate(network.labels))
        config["label2id"] = {label: index for index, label in enumerate(network.labels)}
    if is_multi_label and len(network.labels) > 1:
        config["problem_type"] = "multi_label_classification"
    return config


def _make_tokenizer_config(tokenizer: Tokenizer, network: BertNetwork) -> dict[str, Any]:
    special_tokens = {
        f"{role}_token": token
        for role in ("pad", "unk", "mask")
        for token in (f"[{role.upper()}]", f"<{role}>")
        if token in tokenizer.special_tokens
    }
    cls_token, sep_token = tokenizer.tokenize("", add_special_tokens=True)
    segment_inputs = ["token_type_ids"] if network.segments > 1 else []
    return special_tokens | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "cls_token": cls_token,
        "sep_token": sep_token,
        "model_max_length": network.sequence_length,
        "model_input_names": ["input_ids", *segment_inputs, "attention_mask"],
    }


def _make_sentence_configs(network: BertNetwork) -> dict[str, Any]:
    """Returns the contents of the files of sentence-transformers, by filename."""
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{name}" if index else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for index, name in enumerate(SENTENCE_MODULES)
        if network.normalize or name != "Normalize"
    ]
    pooling_modes = {
        f"pooling_mode_{name}": pooling == network.pooling
        for pooling, name in POOLING_MODES.items()
    }
    return {
        "modules.json": modules,
        "1_Pooling/config.json": {"word_embedding_dimension": network.dim} | pooling_modes,
        "sentence_bert_config.json": {"max_seq_length": network.sequence_length},
    }
