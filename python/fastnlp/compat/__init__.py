"""Replacements for the `fasttext` and `kenlm` modules, and estimators for scikit-learn."""
