"""The options that define the features of a text, and their validation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from .._internal.validation import get_choices, validate_choice, validate_int, validate_option_names
from .._preprocessor import Preprocessor, TokenizerOption, make_preprocessor
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._features import FeatureConfig

#: The maximum n-gram size, or the minimum and the maximum. None and 0 mean no n-grams.
type NgramSizes = int | Sequence[int] | None
#: How the count of a feature in a text becomes its value.
type Weighting = Literal["counts", "binary", "tfidf"]

_MAX_NGRAM_SIZE = 32


class FeatureOptions(TypedDict, total=False):
    """The options of `Vectorizer`, `NaiveBayes` and `LogisticRegression` that define features.

    Attributes:
        ngrams: The sizes of word n-grams, up to 32: a maximum, or a minimum and a maximum. The
            default is 1; 2 means (1, 2); None disables word features.
        char_ngrams: The sizes of character n-grams, such as (3, 5). They are substrings of a word
            that is padded with a space on either side. The default, None, disables them.
        min_count: The minimum number of texts that contain a feature. The default is 1.
        max_features: Keeps this many of the features that occur in the most texts. The default,
            None, keeps all.
        buckets: Hashes features into this many columns and stores no names. The default, None,
            stores a vocabulary.
        tokenizer: "words" (the default), "whitespace", "chars" or a subword `Tokenizer`.
        lowercase: Whether to convert text to lowercase. The default is True.
    """

    ngrams: NgramSizes
    char_ngrams: NgramSizes
    min_count: int
    max_features: int | None
    buckets: int | None
    tokenizer: TokenizerOption
    lowercase: bool


class FeatureExtractor(NamedTuple):
    """Validated feature options, in the form that the extension module takes.

    Attributes:
        config: The n-gram sizes, selection limits and weighting.
        preprocessor: How text is split into tokens.
    """

    config: FeatureConfig
    preprocessor: Preprocessor


def validate_ngram_sizes(name: str, sizes: NgramSizes) -> tuple[int, int]:
    """Validates a range of n-gram sizes.

    Args:
        name: The name of the parameter, for error messages.
        sizes: Its value.

    Returns:
        The minimum and the maximum size, or zeros for no n-grams.

    Raises:
        ValueError: A size is not from 1 to 32, or the minimum exceeds the maximum.
    """
    if sizes is None or sizes == 0:
        return 0, 0
    lower, upper = sizes if isinstance(sizes, Sequence) and len(sizes) == 2 else (1, sizes)
    min_size = validate_int(name, lower, 1, _MAX_NGRAM_SIZE)
    return min_size, validate_int(name, upper, min_size, _MAX_NGRAM_SIZE)


def make_feature_extractor(
    weighting: Weighting,
    *,
    ngrams: NgramSizes = 1,
    char_ngrams: NgramSizes = None,
    min_count: int = 1,
    max_features: int | None = None,
    buckets: int | None = None,
    tokenizer: TokenizerOption = "words",
    lowercase: bool = True,
    **unknown_options: object,
) -> FeatureExtractor:
    """Validates `FeatureOptions` and applies their defaults.

    Args:
        weighting: "counts", "binary" or "tfidf".
        ngrams: The sizes of word n-grams.
        char_ngrams: The sizes of character n-grams.
        min_count: The minimum document frequency of a feature.
        max_features: The maximum number of features, or None.
        buckets: The number of hash buckets, or None to store a vocabulary.
        tokenizer: How text is split into tokens.
        lowercase: Whether to convert text to lowercase.
        **unknown_options: Any other option, which is an error.

    Returns:
        The argument for the extension module.

    Raises:
        TypeError: An option is unknown or has the wrong type.
        ValueError: An option is out of range, or two options conflict.
    """
    validate_option_names(unknown_options, FeatureOptions)
    if not ngrams and not char_ngrams:
        names = Message(t"{Parameter('ngrams')}, {Parameter('char_ngrams')} or both")
        raise ValueError(Message(t"a text needs features; set {names}"))
    if buckets is not None and (min_count, max_features) != (1, None):
        names = Message(t"{Parameter('min_count')} and {Parameter('max_features')}")
        hashing = Parameter("buckets", buckets)
        raise ValueError(Message(t"{names} do not apply to hashed features ({hashing})"))
    if max_features is not None:
        max_features = validate_int("max_features", max_features, 1)
    config: FeatureConfig = {
        "ngrams": validate_ngram_sizes("ngrams", ngrams),
        "char_ngrams": validate_ngram_sizes("char_ngrams", char_ngrams),
        "buckets": None if buckets is None else validate_int("buckets", buckets, 1, 2**28),
        "weighting": validate_choice("weighting", weighting, get_choices(Weighting)),
        "min_count": validate_int("min_count", min_count, 1),
        "max_features": max_features,
    }
    return FeatureExtractor(config, make_preprocessor(tokenizer, lowercase))
