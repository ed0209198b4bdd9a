"""The neural models, with one package for each family."""
