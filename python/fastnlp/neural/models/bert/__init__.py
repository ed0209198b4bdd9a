"""BERT, DistilBERT, RoBERTa, XLM-RoBERTa and MiniLM."""
