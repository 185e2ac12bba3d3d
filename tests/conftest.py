import importlib
import os

import pytest
import torch

import ttsbook

os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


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
