"""Runs the command line as `python -m fastnlp`."""

from .cli import main

main()
