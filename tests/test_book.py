"""The notebooks run, the package is what they export, and its layers hold."""

import ast
import graphlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbdev.test
import pytest
import torch
from transformers import AutoTokenizer

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = [
    set(names.split())
    for names in (
        "audio sampling rope _text _files _checkpoint _hub _tensor_files _hardware _tokenizer _packing _yaml"
        " _knobs _capture _tape _together _markup _reading _text_files _audio_in _audio_out _listener",
        "cache transformer conv quantize _chain _layout flow _linear _journal",
        "codec vocoder dual_ar speech voice window _realign _entries _wave_codec"
        " _token_encoder _token_flow _token_voicer _token_frontend",
        "streaming",
        "models",
        "api cli train _evaluate _benchmark _endurance _perplexity _check _fish_cli"
        " stages pipeline _random_files _miniature _flow_miniatures _speech_cli narration ui",
    )
]


@pytest.fixture(scope="session")
def language_model():
    try:
        AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{LANGUAGE_MODEL} cannot be downloaded")


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(notebook, request):
    if f'from_pretrained(\\"{LANGUAGE_MODEL}' in notebook.read_text(encoding="utf-8"):
        request.getfixturevalue("language_model")
    if '"import torchaudio' in notebook.read_text(encoding="utf-8"):
        request.getfixturevalue("torchaudio")
    with torch.random.fork_rng(devices=[]):
        assert nbdev.test.test_nb(notebook, skip_flags=["notest", "gpu"])[0]


def exported(root):
    files = [path for path in (root / "ttsbook").rglob("*.py") if path.name not in ("__init__.py", "__main__.py")]
    return {path.relative_to(root): path.read_text(encoding="utf-8") for path in files}


def test_package_is_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    environment = {name: value for name, value in os.environ.items() if name != "IN_TEST"}
    export = shutil.which("nbdev-export", path=Path(sys.executable).parent) or "nbdev-export"
    subprocess.run([export], cwd=tmp_path, env=environment, check=True)
    assert exported(tmp_path) == exported(ROOT), "run nbdev-export"


def imports(path, source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))


@pytest.fixture(scope="module")
def graph():
    sources = {path: source for path, source in exported(ROOT).items() if path.stem != "_modidx"}
    return {".".join(path.with_suffix("").parts): set(imports(path, source)) for path, source in sources.items()}


def layer(module):
    (number,) = [number for number, names in enumerate(LAYERS) if module.split(".")[1] in names]
    return number


def family(module):
    return module.split(".")[2].strip("_").split("_")[0] if module.startswith("ttsbook.models.") else None


def test_imports_never_go_up_round_or_between_families(graph):
    for module, used in graph.items():
        for other in [name for name in used if name.split(".")[0] == "ttsbook"]:
            assert other in graph and layer(other) <= layer(module), f"{module} imports {other}"
            assert None in (family(module), family(other)) or family(module) == family(other)
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_tiny_model_imports_espeak(graph):
    users = [module for module, used in graph.items() if any(re.match("phonemizer|espeak", name) for name in used)]
    assert users == ["ttsbook.models._tiny_phonemes"]


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_links_lead_somewhere(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    prose = "".join(line for cell in cells if cell["cell_type"] == "markdown" for line in cell["source"])
    targets = re.findall(r"\]\((?!https?:)([^)]+)\)", prose)
    base = ROOT if notebook.stem == "index" else notebook.parent  # the index's links are the README's
    assert [target for target in targets if not (base / target).exists()] == []
