"""Neural models that train and run on NumPy arrays.

The subpackages import only from those before them: `autograd`, `layers`, `training`, `models`.
"""

import sys
from pathlib import Path

from .models import bert as _bert_package
from .models.bert.model import Bert, BertClassifier, BertTagger
from .models.elmo.model import Elmo, ElmoClassifier, ElmoTagger
from .models.encoder import Encoder
from .models.huggingface import HuggingFaceCheckpoint
from .models.lm.model import NeuralLM
from .models.seq2seq.model import Attention, Seq2Seq
from .training import Epoch, Training

__all__ = [
    "Attention",
    "Bert",
    "BertClassifier",
    "BertTagger",
    "Elmo",
    "ElmoClassifier",
    "ElmoTagger",
    "Encoder",
    "Epoch",
    "NeuralLM",
    "Seq2Seq",
    "Training",
]

# Pickles from earlier versions refer to the classes by these module names.
sys.modules |= {
    f"{__name__}.bert": _bert_package,
    f"{__name__}.bert.model": sys.modules[Bert.__module__],
    f"{__name__}.elmo": sys.modules[Elmo.__module__],
    f"{__name__}.encoder": sys.modules[Encoder.__module__],
    f"{__name__}.lm": sys.modules[NeuralLM.__module__],
    f"{__name__}.seq2seq": sys.modules[Seq2Seq.__module__],
}


def load_huggingface_directory(directory: Path) -> NeuralLM | Bert:
    """Loads a transformers checkpoint of any supported family."""
    is_gpt2 = HuggingFaceCheckpoint(directory).config.get("model_type", "gpt2") == "gpt2"
    return NeuralLM.load(directory) if is_gpt2 else Bert.load(directory)
