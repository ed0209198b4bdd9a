"""Trains a language model on the help texts that come with Python, and tries it out."""

import re
from pydoc_data.topics import topics

import fastnlp

text = " ".join(topics.values()).lower()
sentences = [re.findall(r"\w+|[,.]", sentence) for sentence in re.split(r"(?<=\.)\s", text)]
# Several topics quote each other, and a sentence on both sides would flatter the model.
sentences = list(dict.fromkeys(map(" ".join, sentences)))
held_out = sentences[::10]
del sentences[::10]

lm = fastnlp.NgramLM.train(sentences, order=3)
print(lm)
print(f"perplexity of {len(held_out)} held-out sentences: {lm.perplexity(held_out):.1f}")
print("after 'if the':", ", ".join(word for word, _ in lm.next_words("if the", k=5)))
for seed in range(3):
    print("sample:", lm.generate("the", seed=seed, max_tokens=20, top_k=20))
