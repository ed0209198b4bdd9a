"""Reads a transformers or sentence-transformers checkpoint of the BERT family."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ...._internal.arrays import FloatArray
from ...._internal.validation import validate_choice, validate_int
from ....subword import Tokenizer
from ...layers.shapes import MAX_SEQUENCE_LENGTH
from ..huggingface import HuggingFaceCheckpoint
from .checkpoint_names import (
    HEAD_SUFFIXES,
    POOLING_MODES,
    SENTENCE_MODULES,
    get_activation_key,
    get_config_keys,
    get_tensor_names,
)
from .network import FAMILIES, BertNetwork

#: For each of `BertNetwork.extras`, a weight whose presence shows that the checkpoint has it.
_EXTRA_LAYER_WEIGHTS = {
    "pooler": "pooler.bias",
    "masked": "masked.hidden.bias",
    "next": "next.bias",
}


class BertCheckpoint(NamedTuple):
    """The constructor arguments of a `Bert` model."""

    tokenizer: Tokenizer
    network: BertNetwork
    weights: dict[str, FloatArray]
    metadata: dict[str, Any]


def read_bert(checkpoint: HuggingFaceCheckpoint) -> BertCheckpoint:
    """Reads a checkpoint, or raises `ValueError` for a setting that is not supported."""
    network = _read_network(checkpoint)
    weights = {}
    for name, shape in network.get_shapes().items():
        tensor_names = get_tensor_names(network, name)
        # PyTorch stores the matrix of a linear layer transposed.
        is_transposed = name.endswith(".weight")
        row_count, *other_sizes = shape[::-1] if is_transposed else shape
        tensor_shape = (row_count // len(tensor_names), *other_sizes)
        tensors = [
            checkpoint.read_tensor(tensor_name, tensor_shape) for tensor_name in tensor_names
        ]
        array = np.concatenate(tensors) if len(tensors) > 1 else tensors[0]
        weights[name] = array.T if is_transposed else array
    is_multi_label = checkpoint.config.get("problem_type") == "multi_label_classification"
    # Independent labels each have a sigmoid instead of sharing a softmax.
    metadata = {"independent": is_multi_label or len(network.labels) == 1}
    return BertCheckpoint(_read_tokenizer(checkpoint, network.family), network, weights, metadata)


def _read_network(checkpoint: HuggingFaceCheckpoint) -> BertNetwork:
    config = checkpoint.config
    family = validate_choice(f"the model_type of {checkpoint.name}", config["model_type"], FAMILIES)
    checkpoint.require_config({"position_embedding_type": "absolute", "is_decoder": False})
    activation = config.get(get_activation_key(family), "gelu")
    validate_choice(f"the activation of {checkpoint.name}", activation, ("gelu", "gelu_new"))
    architecture = (config.get("architectures") or ["Model"])[0]
    supported_suffixes = ("Model", "ForMaskedLM", "ForPreTraining", *HEAD_SUFFIXES.values())
    if not architecture.endswith(supported_suffixes):
        raise ValueError(f"{checkpoint.name} is a {architecture}, which is not supported")
    head = next((head for head, end in HEAD_SUFFIXES.items() if architecture.endswith(end)), None)
    labels_by_id = config.get("id2label") or {
        str(index): f"LABEL_{index}" for index in range(config.get("num_labels", 2))
    }
    sizes: dict[str, Any] = {
        field: validate_int(key, config[key], 1) for field, key in get_config_keys(family).items()
    }
    first_position = config.get("pad_token_id", 1) + 1 if "roberta" in family else 0
    network = BertNetwork(
        sequence_length=min(sizes["positions"] - first_position, MAX_SEQUENCE_LENGTH),
        family=family,
        segments=0 if family == "distilbert" else config.get("type_vocab_size", 2),
        first_position=first_position,
        epsilon=config.get("layer_norm_eps", 1e-12),
        exact_gelu=activation == "gelu",
        **sizes,
    )
    if head:
        network = network.with_head(
            head, [labels_by_id[key] for key in sorted(labels_by_id, key=int)]
        )
    else:
        extras = [
            extra
            for extra, weight_name in _EXTRA_LAYER_WEIGHTS.items()
            if checkpoint.has_tensor(get_tensor_names(network, weight_name)[0])
        ]
        if "masked" in extras:
            checkpoint.require_config({"tie_word_embeddings": True})
        network = dataclasses.replace(network, extras=extras)
    return _apply_sentence_modules(checkpoint, network)


def _apply_sentence_modules(checkpoint: HuggingFaceCheckpoint, network: BertNetwork) -> BertNetwork:
    """Returns `network` with the pooling and the length limit of sentence-transformers, if any."""
    module_paths = {
        module["type"].rpartition(".")[2]: module["path"]
        for module in checkpoint.read_json("modules.json")
    }
    if unsupported := module_paths.keys() - SENTENCE_MODULES:
        raise ValueError(
            f"{checkpoint.name} has a {min(unsupported)} module, which is not supported"
        )
    if "Pooling" not in module_paths:
        return network
    pooling_config = checkpoint.read_json(f"{module_paths['Pooling']}/config.json")
    enabled_modes = [
        key.removeprefix("pooling_mode_")
        for key, value in pooling_config.items()
        if value is True and "mode" in key
    ]
    mode = pooling_config.get("pooling_mode") or "+".join(enabled_modes)
    sentence_config = checkpoint.read_json("sentence_bert_config.json")
    if sentence_config.get("do_lower_case"):
        raise ValueError(
            f"{checkpoint.name} has do_lower_case in sentence_bert_config.json, which is not "
            "supported"
        )
    max_length = sentence_config.get("max_seq_length") or network.sequence_length
    return dataclasses.replace(
        network,
        pooling={name: pooling for pooling, name in POOLING_MODES.items()}.get(mode, mode),
        normalize="Normalize" in module_paths,
        sequence_length=min(network.sequence_length, max_length),
    )


def _read_tokenizer(checkpoint: HuggingFaceCheckpoint, family: str) -> Tokenizer:
    if "roberta" in family or checkpoint.find_file("tokenizer.json"):
        return Tokenizer.load(checkpoint.require_file("tokenizer.json"))
    config = checkpoint.read_json("tokenizer_config.json")
    lowercase = config.get("do_lower_case", True)
    is_standard = (
        config.get("strip_accents") in (None, lowercase)
        and config.get("tokenize_chinese_chars", True)
        and "BertTokenizer" in config.get("tokenizer_class", "BertTokenizer")
    )
    if not is_standard:
        raise ValueError(
            f"the tokenizer of {checkpoint.name} is not the standard BertTokenizer, so it needs "
            "tokenizer.json"
        )
    return Tokenizer.load(checkpoint.require_file("vocab.txt"), lowercase=lowercase)
