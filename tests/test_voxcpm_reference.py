"""VoxCPM 0.5B at full size, against its publisher's outputs."""

import numpy as np
import pytest
import torch
from synthetic import read_case, synthetic_checkpoint

import ttsbook
from ttsbook.flow import sway_times
from ttsbook.models.voxcpm import model as voxcpm

pytestmark = pytest.mark.slow
CASE, EXPECTED = read_case("voxcpm")


@pytest.fixture(scope="module")
def model():
    with synthetic_checkpoint("voxcpm") as folder:
        return ttsbook.load(folder, device="cpu", dtype="float32")


def assert_close(actual, key, tolerance):
    actual, atol = torch.as_tensor(actual), CASE["tolerances"][tolerance]
    torch.testing.assert_close(actual, EXPECTED[key].to(actual.dtype), rtol=0, atol=atol)


def as_patches(frames):
    return frames.T.reshape(-1, 2, 64)


def settings(run, monkeypatch):
    monkeypatch.setattr(voxcpm, "_noises", lambda *_: iter(EXPECTED[f"{run}.noise"]))
    case = CASE["runs"][run]
    voice = (
        ttsbook.Voice((EXPECTED["vae.wave_in"], 16000), case["prompt_text"], clean=False) if run == "prompt" else None
    )
    return {"text": case["text"], "voice": voice, "max_len": case.get("max_len")}


def record(monkeypatch, owner, method):
    results, plain = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *parts: results.append(plain(*parts)) or results[-1])
    return results


def test_tokenizer(model):
    for number, text in enumerate(CASE["tokenizer"]):
        assert model.tokenizer(text) == EXPECTED[f"tokenizer.{number}"].tolist()
    assert 2 not in model.tokenizer("Stop</s>")


def test_autoencoder(model):
    assert_close(model.encode((EXPECTED["vae.wave_in"], 16000)).T, "vae.encoded", "vae")
    assert_close(model.decode(EXPECTED["vae.latents_in"].T).audio, "vae.decoded", "vae")


def test_velocity_and_solver(model):
    flow, (noise, guidance) = model.network.flow, (EXPECTED[f"prompt.{key}"][:1] for key in ("noise", "dit_mu"))
    previous, (_, time) = EXPECTED["prompt.prompt_latents"][-1:], flow.clock(torch.tensor([CASE["dit"]["t"]]))
    assert_close(
        flow.velocity(noise, flow.leading_rows(guidance, time[0]), flow.cond_proj(previous))[0],
        "dit.velocity",
        "latents",
    )
    for number, how in enumerate(CASE["solver"]):
        (patch,) = flow(noise, guidance, previous, flow.clock(sway_times(how["steps"])), how["cfg"])
        assert_close(patch, f"solver.{number}", "latents")


@pytest.mark.filterwarnings("ignore:the speech was cut short")
@pytest.mark.parametrize("run", ["plain", "prompt"])
def test_say_stage_by_stage(model, run, monkeypatch):
    network = model.network
    base, residual = (record(monkeypatch, stack, "forward") for stack in (network.base, network.residual))
    levels, reads = record(monkeypatch, network.fsq, "levels"), record(monkeypatch, network, "read")
    ids = record(monkeypatch, voxcpm, "prompt_ids")
    speech = model.say(**settings(run, monkeypatch))

    assert ids[-1] == EXPECTED[f"{run}.token_ids"].tolist()
    assert_close(base[0][0], f"{run}.base_prefill", "hidden")
    assert_close(residual[0][0], f"{run}.residual_prefill", "hidden")
    assert_close(torch.cat(levels), f"{run}.fsq_levels", "fsq_levels")
    assert_close(torch.cat([guidance for guidance, _ in reads]), f"{run}.dit_mu", "hidden")
    assert_close(torch.cat([scores for _, scores in reads]), f"{run}.stop_logits", "stop_logits")
    assert_close(as_patches(speech.codes), f"{run}.latents", "latents")
    assert_close(network.embed(as_patches(speech.codes)), f"{run}.patch_embeds", "hidden")
    assert_close(speech.audio, f"{run}.wave", "wave")
    assert speech.stop_reason == {"plain": "end", "prompt": "limit"}[run]


@pytest.mark.filterwarnings("ignore:the speech was cut short")
@pytest.mark.parametrize("run", ["plain", "prompt"])
def test_our_stream_is_the_whole_wave_and_windows_give_the_publishers(model, run, monkeypatch):
    chunks = list(model.stream(**(given := settings(run, monkeypatch))))
    assert [len(chunk.audio) for chunk in chunks] == [CASE["samples_per_patch"]] * 6
    assert_close(np.concatenate([chunk.audio for chunk in chunks]), f"{run}.wave", "wave")

    patches = [chunk.codes for chunk in chunks]
    if run == "prompt":
        (prompt,) = model.encoded_voices(given["voice"])
        assert_close(prompt.patches, "prompt.prompt_latents", "vae")
        patches = [*prompt.patches.mT, *patches]
    windows = [torch.cat(patches[: end + 1][-3:], dim=1) for end in range(len(patches))[-6:]]
    assert_close(np.concatenate([model.decode(w).audio[-1280:] for w in windows]), f"{run}.wave_streamed", "wave")
