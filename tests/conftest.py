import importlib
import os

import pytest

import ttsbook

os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"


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
