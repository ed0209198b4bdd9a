"""What BERT and ELMo share: embedding, fine-tuning, and classification and tagging heads."""

from .base import FinetuningDefaults
from .heads import EncoderClassifier, EncoderTagger
from .inputs import EncoderInputs, Record
from .model import Encoder
from .network import EncoderNetwork, HeadType

__all__ = [
    "Encoder",
    "EncoderClassifier",
    "EncoderInputs",
    "EncoderNetwork",
    "EncoderTagger",
    "FinetuningDefaults",
    "HeadType",
    "Record",
]
