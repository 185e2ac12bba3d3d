"""The package keeps to its layers, and its code stays plain."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "ttsbook"

# From the ground up. A module may import from its own layer and from those before it.
LAYERS = [
    ["checks", "runtime", "audio", "text", "loading"],
    ["transformer", "cache", "conv", "quantize", "flow", "sampling", "processors", "rope"],
    ["dual_ar", "window", "codec", "vocoder", "decoders", "speech", "voice"],
    ["engine", "streaming", "speed"],
    ["models"],
    ["api", "cli", "ui", "narration", "train", "evaluation", "pipeline", "stages", "server", "testing", "__main__"],
]

# Released names that now live higher up, and that their old module hands out lazily.
LAZY_EXPORTS = {("ttsbook.speech", "ttsbook.engine.text_to_speech")}


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


PATHS = {module_name(path): path for path in sorted(PACKAGE.rglob("*.py")) if path.name != "_modidx.py"}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def imports(module, nodes):
    """(module, name or None) for everything of the package's that these nodes of `module` import."""
    package = module if PATHS[module].name == "__init__.py" else module.rpartition(".")[0]
    found = []
    for node in nodes:
        if isinstance(node, ast.Import):
            found += [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                is_module = f"{source}.{alias.name}" in PATHS
                found.append((f"{source}.{alias.name}", None) if is_module else (source, alias.name))
    return [(source, name) for source, name in found if source.startswith("ttsbook.")]


def all_imports():
    """Those inside functions and under TYPE_CHECKING too."""
    for module, tree in TREES.items():
        for source, name in imports(module, ast.walk(tree)):
            yield module, source, name


def layer_of(module):
    room = module.split(".")[1]
    (layer,) = [number for number, rooms in enumerate(LAYERS) if room in rooms]
    return layer


def family_of(module):
    parts = module.split(".")
    is_in_a_family = parts[1:2] == ["models"] and len(parts) > 2 and parts[2] != "registry"
    return parts[2] if is_in_a_family else None


def test_imports_go_down_only():
    upward = set()
    for module, source, _ in all_imports():
        if module != "ttsbook" and layer_of(source) > layer_of(module):
            upward.add((module, source))
    assert upward == LAZY_EXPORTS


def test_no_model_imports_another():
    crossing = []
    for module, source, _ in all_imports():
        if family_of(module) and family_of(source) not in (None, family_of(module)):
            crossing.append((module, source))
    assert crossing == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: {source for source, _ in imports(module, tree.body)} for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)  # a circle raises CycleError


def test_private_names_stay_in_their_modules():
    private = []
    for module, source, name in all_imports():
        if name and name.startswith("_") and not name.startswith("__"):
            private.append((module, source, name))
    assert private == []


def test_there_are_few_top_level_modules():
    assert len(list(PACKAGE.glob("*.py"))) <= 20


def is_packed_assignment(node):
    """As in `a, b = x, y`."""
    if not isinstance(node, ast.Assign) or not isinstance(node.value, ast.Tuple):
        return False
    return any(isinstance(target, ast.Tuple) for target in node.targets)


def is_walrus(node):
    return isinstance(node, ast.NamedExpr)


@pytest.mark.parametrize(("pattern", "most_per_1000_lines"), [(is_packed_assignment, 7), (is_walrus, 2)])
def test_statements_are_plain(pattern, most_per_1000_lines):
    lines = 0
    found = 0
    for module, tree in TREES.items():
        lines += len(PATHS[module].read_text(encoding="utf-8").splitlines())
        found += sum(pattern(node) for node in ast.walk(tree))
    assert 1000 * found / lines <= most_per_1000_lines
