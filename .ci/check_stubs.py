"""Compares the type stubs of `fastnlp._core` with the installed extension module.

The stubs are split into one file per family, but the extension is a single module. stubtest checks
a definition only in the file that contains it, so each file gets a module that forwards to the
extension.
"""

import ast
import functools
import sys
import tempfile
import types
from pathlib import Path

from mypy import stubtest

from fastnlp import _core

alias_names = []
for stub_path in (Path(__file__).parents[1] / "python/fastnlp/_core").glob("_[a-z]*.pyi"):
    module = types.ModuleType(f"{_core.__name__}.{stub_path.stem}")
    vars(module)["__getattr__"] = functools.partial(getattr, _core)
    sys.modules[module.__name__] = module
    nodes = ast.parse(stub_path.read_text(encoding="utf-8")).body
    aliases = [node for node in nodes if isinstance(node, ast.TypeAlias)]
    alias_names += [f"{module.__name__}.{alias.name.id}" for alias in aliases]

# Type aliases exist only in the stubs.
with tempfile.NamedTemporaryFile("w") as allowlist:
    print(*alias_names, sep="\n", file=allowlist, flush=True)
    arguments = [_core.__name__, "--allowlist", allowlist.name, "--ignore-unused-allowlist"]
    sys.exit(stubtest.test_stubs(stubtest.parse_options(arguments)))
