"""Imports follow the layers in docs/architecture.md, and no files import each other in a cycle."""

import graphlib

import pytest

from tests.support.imports import ROOT, read_python_imports, read_rust_imports

#: From the lowest layer to the highest. Modules of one layer do not import each other.
CORE_LAYERS = [
    {"message"},
    {"error"},
    {"runtime"},
    {"collections"},
    {"math"},
    {"io"},
    {"text"},
    {"subword"},
    {"preprocessor"},
    {"features"},
    {"ngram", "vectors", "classify", "topics", "neural"},
    {"brown"},
    {"align", "tag"},
    {"translate", "pipeline"},
]
BINDING_LAYERS = [
    {"convert"},
    {"subword", "bitext", "neural"},
    {"preprocessor"},
    {"features"},
    {"ngram", "vectors", "classify"},
    {"brown", "topics"},
    {"align", "tag"},
    {"translate", "pipeline"},
]
#: The modules that every family may import. They may import each other, but not in a cycle.
PYTHON_BASE = {
    "_core", "_internal", "messages", "corpus", "bitext", "model", "ragged", "sparse", "metrics",
}  # fmt: skip
PYTHON_LAYERS = [
    PYTHON_BASE,
    {"subword"},
    {"_preprocessor"},
    {"features"},
    {"lm", "vectors", "classify"},
    {"brown", "topics"},
    {"align", "tag"},
    {"translate"},
    {"neural"},
    {"loading"},
    {"report", "compat"},
    {"pipeline"},
    {"cli"},
    {"__main__"},
]

PYTHON_IMPORTS = list(read_python_imports(ROOT / "python" / "fastnlp"))
GRAPHS = {
    "core": (list(read_rust_imports(ROOT / "rust" / "core" / "src")), CORE_LAYERS),
    "bindings": (list(read_rust_imports(ROOT / "rust" / "py" / "src")), BINDING_LAYERS),
    "python": (PYTHON_IMPORTS, PYTHON_LAYERS),
}


def format_import(edge):
    return f"{'/'.join(edge.importer)} imports {edge.name} from {'/'.join(edge.imported)}"


def find_cycles(imports):
    """Returns cycles, as text, until the graph without one edge of each has no more."""
    graph, cycles = {}, []
    for edge in imports:
        graph.setdefault(edge.importer, set()).add(edge.imported)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            cycles.append(" <- ".join("/".join(module) for module in cycle))
            graph[cycle[1]].remove(cycle[0])
        else:
            return cycles


@pytest.mark.parametrize("graph_name", GRAPHS)
def test_imports_go_to_lower_layers(graph_name):
    imports, layers = GRAPHS[graph_name]
    ranks = {component: rank for rank, layer in enumerate(layers) for component in layer}
    violations = []
    # The root module only declares and re-exports.
    for edge in (edge for edge in imports if edge.importer and edge.imported):
        importer, imported = edge.importer[0], edge.imported[0]
        is_within_base = graph_name == "python" and {importer, imported} <= PYTHON_BASE
        if importer != imported and not is_within_base and ranks[importer] <= ranks[imported]:
            violations.append(format_import(edge))
    assert len(imports) > 50
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize("graph_name", GRAPHS)
def test_files_have_no_import_cycle(graph_name):
    cycles = find_cycles(GRAPHS[graph_name][0])
    assert not cycles, "\n".join(cycles)


def test_python_families_import_each_other_through_their_packages():
    violations = [
        format_import(edge)
        for edge in PYTHON_IMPORTS
        if len(edge.imported) > 1 and edge.imported[0] not in {*PYTHON_BASE, *edge.importer[:1]}
    ]
    assert not violations, "\n".join(violations)


def test_the_command_line_imports_no_private_name():
    violations = [
        format_import(edge)
        for edge in PYTHON_IMPORTS
        if edge.importer[:1] == ("cli",)
        and edge.imported[:1] != ("cli",)
        and any(part.startswith("_") for part in (*edge.imported, edge.name))
    ]
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize(
    ("read_imports", "sources"),
    [
        (
            read_rust_imports,
            {
                "lib.rs": "mod a;\nmod c;",
                "a/mod.rs": "mod b;\npub use b::{B, other as Other};",
                "a/b.rs": "pub fn other() { crate::c::run() }",
                "c.rs": "use crate::{Error, a::{self, Other}};",
            },
        ),
        (
            read_python_imports,
            {"a/b.py": "def run():\n    from .. import c", "c.py": "from .a.b import run"},
        ),
    ],
)
def test_a_planted_cycle_is_detected(read_imports, sources, tmp_path):
    (tmp_path / "a").mkdir()
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    (cycle,) = find_cycles(read_imports(tmp_path))
    assert set(cycle.split(" <- ")) == {"a/b", "c"}
