"""The `tokenizer` and `lowercase` options of models."""

from typing import NamedTuple, TypedDict

from . import _core
from ._internal.typing import TokenizerName
from ._internal.validation import get_choices, validate_choice
from .model import Model
from .subword import Tokenizer

#: The type of a model's `tokenizer` parameter.
type TokenizerOption = TokenizerName | Tokenizer


class _SplitOptions(TypedDict):
    tokenizer: str
    lowercase: bool


class Preprocessor(NamedTuple):
    """The `tokenizer` and `lowercase` options in the form that the extension module takes."""

    options: _SplitOptions
    #: If it is set, it splits the text instead of `options["tokenizer"]`.
    subword: _core.Tokenizer | None


def make_preprocessor(tokenizer: str | Tokenizer, lowercase: bool) -> Preprocessor:
    """Validates the `tokenizer` and `lowercase` arguments of a model."""
    if isinstance(tokenizer, Tokenizer):
        return make_preprocessor("whitespace", lowercase)._replace(subword=tokenizer._native)
    name = validate_choice("tokenizer", tokenizer, get_choices(TokenizerName))
    return Preprocessor({"tokenizer": name, "lowercase": bool(lowercase)}, None)


def get_model_tokenizer(model: Model) -> TokenizerOption:
    """Returns the `tokenizer` argument that `model` was created with."""
    if model.options["tokenizer"] == "subword":
        return Tokenizer._from_archive(model._to_archive().get_part("tokenizer"))
    name: TokenizerName = model.options["tokenizer"]
    return name
