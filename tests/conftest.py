import importlib
import os
from unittest.mock import patch

import pytest
import torch

import ttsbook
from ttsbook.engine.options import OPTIONS_BY_FAMILY
from ttsbook.models.registry import FAMILIES
from ttsbook.models.tiny.fused import TinyBackend
from ttsbook.speed.compiler import wait_for_kernels
from ttsbook.speed.fixed_step import FixedShapeBackend
from ttsbook.speed.graphs import RECORDERS
from ttsbook.testing.fake_graph import FakeGraph

os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def kernels():
    """No test may start on the plain path and end on the kernels."""
    assert wait_for_kernels() is not None


@pytest.fixture(scope="session")
def tts():
    return ttsbook.load()


@pytest.fixture(scope="session")
def torchaudio():
    try:
        return importlib.import_module("torchaudio")
    except (ImportError, OSError) as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"torchaudio cannot be imported: {error}")


@pytest.fixture
def own_registry():
    """Whatever the test registers is forgotten afterwards."""
    with patch.dict(FAMILIES), patch.dict(OPTIONS_BY_FAMILY):
        yield


@pytest.fixture
def batch_sizes(monkeypatch):
    """Fills with the number of rows in each round that a backend takes."""
    sizes = []

    def count_in(owner, name):
        method = getattr(owner, name)

        def counting(backend, generations):
            started = method(backend, generations)
            sizes.append(len(generations))
            return started

        monkeypatch.setattr(owner, name, counting)

    count_in(FixedShapeBackend, "loaded_step")
    count_in(TinyBackend, "_start_round")
    return sizes


@pytest.fixture
def fake_graphs(monkeypatch):
    """Call it to have the CPU record and replay as a GPU would; it returns the recordings."""
    made = []

    def record(step, device):
        made.append(FakeGraph.record(step, device))
        return made[-1]

    def switch_on():
        monkeypatch.setitem(RECORDERS, "cpu", record)
        return made

    return switch_on
