"""The import graphs of the Python package and of the Rust crates, read from their source."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

#: A module's path below its package or crate, such as ("lm", "base").
type Module = tuple[str, ...]


class Import(NamedTuple):
    importer: Module
    imported: Module
    name: str


def find_modules(directory, suffix, index_names):
    """Maps each module below `directory` to its file. A file in `index_names` is its parent's."""
    modules = {}
    for path in sorted(directory.rglob(f"*{suffix}")):
        parts = path.relative_to(directory).with_suffix("").parts
        modules[parts[:-1] if parts[-1] in index_names else parts] = path
    return modules


def _walk_runtime_nodes(node):
    """Yields the descendants of `node`, except those under `if TYPE_CHECKING`."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from _walk_runtime_nodes(child)


def read_python_imports(directory):
    """Yields the imports within the package in `directory`, including those in functions."""
    modules = find_modules(directory, ".py", {"__init__"})
    for module, path in modules.items():
        package = module if path.stem == "__init__" else module[:-1]
        for node in _walk_runtime_nodes(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.ImportFrom):
                continue
            parts = tuple(node.module.split(".")) if node.module else ()
            if node.level:
                source = package[: len(package) - node.level + 1] + parts
            elif parts[0] == directory.name:
                source = parts[1:]
            else:
                continue
            for alias in node.names:
                submodule = (*source, alias.name)
                is_module = submodule in modules or submodule == ("_core",)
                yield Import(module, submodule if is_module else source, alias.name)


def _expand_use_tree(tree):
    """Turns `a::{b, c::{d as e}}` into ["a::b", "a::c::d as e"]."""
    innermost_group = re.compile(r"([\w:]*)\{([^{}]*)\}")
    while match := innermost_group.search(tree):
        paths = [match[1] + item.strip() for item in match[2].split(",") if item.strip()]
        tree = tree[: match.start()] + ",".join(paths) + tree[match.end() :]
    return [path.strip() for path in tree.split(",")]


class _Crate:
    """Resolves paths to the module that defines them, through re-exports."""

    _USE = re.compile(r"^\s*(pub(?:\([\w ]+\))? )?use ([^;]+);", re.MULTILINE)

    def __init__(self, directory):
        self.modules = find_modules(directory, ".rs", {"mod", "lib"})
        #: For each module, the paths that it uses, and the path of each name that it imports.
        self.used_paths, self.aliases = {}, {}
        for module, path in self.modules.items():
            source = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
            source = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", source)[0]
            source = re.sub(r"\bmod \w+;", "", source)
            self.aliases[module] = {}
            inline_paths = re.findall(r"\b(?:crate|super)(?:::\w+)+", self._USE.sub("", source))
            self.used_paths[module] = [text.split("::") for text in inline_paths]
            for visibility, tree in self._USE.findall(source):
                for text in _expand_use_tree(tree):
                    text, _, alias = text.partition(" as ")
                    parts = text.removesuffix("::self").split("::")
                    self.aliases[module][alias or parts[-1]] = parts
                    name_pattern = rf"\b{re.escape(alias or parts[-1])}\b"
                    if not visibility or re.search(name_pattern, self._USE.sub("", source)):
                        self.used_paths[module].append(parts)

    def resolve(self, module, parts):
        """Returns the module that defines the path `parts`, or None for another crate's path."""
        if parts[0] not in ("crate", "super", "self") and (*module, parts[0]) not in self.modules:
            return None
        for part in parts:
            if part == "crate":
                module = ()
            elif part == "super":
                module = module[:-1]
            elif (*module, part) in self.modules:
                module = (*module, part)
            elif part in self.aliases[module]:
                return self.resolve(module, self.aliases[module][part])
            elif part != "self":
                break
        return module


def read_rust_imports(directory):
    """Yields the imports within the crate whose sources are in `directory`, outside its tests."""
    crate = _Crate(directory)
    for module, paths in crate.used_paths.items():
        for parts in paths:
            imported = crate.resolve(module, parts)
            if imported not in (None, module) and "tests" not in module:
                yield Import(module, imported, parts[-1])
