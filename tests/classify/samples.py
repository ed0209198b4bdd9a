"""One small labeled data set in several file formats."""

import json

TEXTS = ['good, "fine" film', "bad café", "fine"]
LABELS = ["pos", "neg", "pos"]
TSV = 'pos\tgood, "fine" film\nneg\tbad café\npos\tfine\n'
CSV = 'label,text\npos,"good, ""fine""\nfilm"\nneg,bad café\npos,fine\n'
JSONL = "".join(
    json.dumps({"text": text, "label": label}) + "\n"
    for text, label in zip(TEXTS, LABELS, strict=True)
)
#: The options with which a model splits text as fastText does.
FASTTEXT_PREPROCESSING = {"tokenizer": "whitespace", "lowercase": False}
