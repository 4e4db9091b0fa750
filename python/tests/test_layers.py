"""No files import one another in a ring, in any crate or in the Python package."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = sorted(path.parent for path in ROOT.glob("crates/*/src"))
USE = re.compile(r"^(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)


def expand(tree):
    """The paths in a Rust use tree: `a::{b, c::d}` has `a::b` and `a::c::d`."""
    while inner := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(inner[1] + part for part in inner[2].split(",") if part)
        tree = tree[: inner.start()] + paths + tree[inner.end() :]
    return [tuple(path.split("::")) for path in tree.split(",") if path]


class Crate:
    def __init__(self, folder):
        self.imports = {}
        self.reexports = {}
        for file in (folder / "src").rglob("*.rs"):
            module = file.relative_to(folder / "src").with_suffix("").parts
            module = module[:-1] if module[-1] in ("mod", "lib", "main") else module
            self.imports.setdefault(module, [])
            for visibility, tree in USE.findall(file.read_text()):
                for path in expand(re.sub(r" as \w+|\s", "", tree)):
                    if visibility:
                        self.reexports[(*module, path[-1])] = (module, path)
                    else:
                        self.imports[module].append(path)

    def home(self, module, path):
        """The file that defines what `module` imports as `path`; None for another crate's."""
        if path[0] == "crate":
            module, path = (), path[1:]
        elif path[0] not in ("self", "super") and (*module, path[0]) not in self.imports:
            return None
        for name in path:
            if name == "super":
                module = module[:-1]
            elif (*module, name) in self.imports:
                module = (*module, name)
            elif (*module, name) in self.reexports:
                return self.home(*self.reexports[(*module, name)])
            elif name != "self":
                break
        return module

    def graph(self):
        return {
            module: {self.home(module, path) for path in paths} - {None, module}
            for module, paths in self.imports.items()
        }


def ring_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_ring_is_seen_through_a_reexport(tmp_path):
    files = {"lib": "mod a;\nmod b;\npub use a::A;", "a": "use crate::b::{self, B};", "b": "use crate::A;"}
    (tmp_path / "src").mkdir()
    for name, text in files.items():
        (tmp_path / "src" / f"{name}.rs").write_text(text)
    assert set(ring_in(Crate(tmp_path).graph())) == {("a",), ("b",)}


@pytest.mark.parametrize("folder", CRATES, ids=lambda folder: folder.name)
def test_crate_has_no_ring(folder):
    assert ring_in(Crate(folder).graph()) is None


def test_python_package_has_no_ring():
    package = ROOT / "python" / "kallitype"
    graph = {}
    for file in package.rglob("*.py"):
        # Imports inside a function, or only for type checkers, are not at the top level.
        imports = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.ImportFrom) and node.level]
        graph[file] = set()
        for node in imports:
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                graph[file].add(file.parents[node.level - 1] / f"{name}.py")
    assert sum(map(len, graph.values())) > len(graph)
    assert ring_in(graph) is None
