"""VoxCPM2 at its published widths, against its publisher's outputs."""

import numpy as np
import pytest
import torch
from synthetic import read_case, synthetic_checkpoint

import ttsbook
from ttsbook.models.voxcpm import model as voxcpm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the speech was cut short")]
CASE, EXPECTED = read_case("voxcpm2")


@pytest.fixture(scope="module")
def model():
    with synthetic_checkpoint("voxcpm2") as folder:
        return ttsbook.load(folder, device="cpu", dtype="float32")


def assert_close(actual, key, tolerance):
    torch.testing.assert_close(torch.as_tensor(actual), EXPECTED[key], rtol=0, atol=CASE["tolerances"][tolerance])


def test_encoder(model):
    assert_close(model.vae.encode(EXPECTED["vae.wave_in"]).T, "vae.encoded", "vae")


@pytest.mark.parametrize("run", CASE["runs"])
def test_say_and_stream(model, run, monkeypatch):
    case = CASE["runs"][run]
    monkeypatch.setattr(voxcpm, "_noises", lambda *_: iter(EXPECTED[f"{run}.noise"]))
    settings = {"text": case["text"], "max_len": case["max_len"], "instruct": case.get("style")}
    if case.get("reference"):
        settings["voice"] = ttsbook.Voice((EXPECTED["vae.wave_in"], 16000), case.get("prompt_text"), clean=False)

    outputs, heads = [], model.network.heads
    monkeypatch.setattr(model.network, "heads", lambda *states: outputs.append(heads(*states)) or outputs[-1])
    speech = model.say(**settings)
    guidance, stop_logits = map(torch.cat, zip(*outputs[-3:], strict=True))
    assert_close(guidance, f"{run}.dit_mu", "hidden")
    assert_close(stop_logits, f"{run}.stop_logits", "stop_logits")
    assert_close(speech.codes.T.reshape(-1, 4, 64), f"{run}.latents", "latents")

    assert speech.sample_rate == CASE["sample_rate"]
    for audio in (speech.audio, np.concatenate([chunk.audio for chunk in model.stream(**settings)])):
        assert len(audio) == case["samples"]
        assert_close(audio[:: CASE["wave_stride"]], f"{run}.wave", "wave")
