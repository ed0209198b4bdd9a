"""Converts a checkpoint of the GPT-2 family to the weights of a Transformer `LMNetwork`."""

import numpy as np

from ...._internal.arrays import FloatArray
from ....lm import NgramLM
from ....subword import Tokenizer
from ..huggingface import HuggingFaceCheckpoint
from .network import SUPPRESSED_BIAS, LMNetwork

#: The only supported values of these keys, which are also their defaults in transformers.
_SUPPORTED_CONFIG = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}
_EMBEDDING_NAMES = {"embedding": "wte.weight", "positions": "wpe.weight"}
_SUBLAYER_NAMES = {
    "norm1": "ln_1",
    "norm2": "ln_2",
    "qkv": "attn.c_attn",
    "mix": "attn.c_proj",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}


def _get_checkpoint_name(weight_name: str) -> str:
    match weight_name.replace("gain", "weight").split("."):
        case [layer, sublayer, suffix]:
            return f"transformer.h.{layer}.{_SUBLAYER_NAMES[sublayer]}.{suffix}"
        case ["last", suffix]:
            return f"transformer.ln_f.{suffix}"
        case _:
            return f"transformer.{_EMBEDDING_NAMES[weight_name]}"


def read_gpt2(
    checkpoint: HuggingFaceCheckpoint,
) -> tuple[NgramLM, LMNetwork, dict[str, FloatArray]]:
    """Returns the unigram model, the network and the weights of a `NeuralLM`."""
    config = checkpoint.config
    supported_inner_size = config.get("n_inner") and 4 * config.get("n_embd", 0)
    checkpoint.require_config(_SUPPORTED_CONFIG | {"n_inner": supported_inner_size})
    tokenizer = Tokenizer.load(checkpoint.require_file("tokenizer.json"))
    network = LMNetwork(
        architecture="transformer",
        layers=config["n_layer"],
        dim=config["n_embd"],
        heads=config["n_head"],
        window=1,
        sequence_length=config["n_positions"],
        positions="learned",
        tied=True,
    )
    bos_id, eos_id = config["bos_token_id"], config["eos_token_id"]
    weights = {
        name: checkpoint.read_tensor(_get_checkpoint_name(name), shape)
        for name, shape in network.get_shapes(config["vocab_size"]).items()
        if name != "output.bias"
    }
    # GPT-2 has one token that starts and ends a text. It becomes <s> and </s>, and only </s> is
    # predicted.
    token_ids = {
        token: index for index, token in enumerate(tokenizer.vocabulary) if index != eos_id
    }
    has_reserved_token = token_ids.keys() & {"<unk>", "<s>", "</s>"}
    if len(tokenizer.vocabulary) != config["vocab_size"] or has_reserved_token:
        raise ValueError(
            f"the tokenizer of {checkpoint.name} must have vocab_size={config['vocab_size']} "
            "tokens, and none of <unk>, <s> and </s> except as its end-of-text token"
        )
    unigram = NgramLM.train([list(token_ids)], order=1, smoothing="add-k", tokenizer=tokenizer)
    # The vocabulary starts with <unk>, <s> and </s>.
    row_order = [bos_id, bos_id, eos_id, *map(token_ids.__getitem__, unigram.vocabulary[3:])]
    weights["embedding"] = weights["embedding"][row_order]
    weights["output.bias"] = np.zeros(len(row_order), np.float32)
    weights["output.bias"][:2] = SUPPRESSED_BIAS
    return unigram, network, weights
