import os

import pytest

import ttsbook

os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"


@pytest.fixture(scope="session")
def tts():
    return ttsbook.load()
