"""Qwen3-TTS against its publisher's code, through `load` and `say`."""

import subprocess
import sys

import pytest
import torch
from synthetic import read_case, record_logits, synthetic_checkpoint

import ttsbook
from ttsbook.audio import log_mel
from ttsbook.models.qwen3 import model as qwen3

BASE, EXPECTED = read_case("qwen3_tts")
VARIANTS, EXPECTED_VARIANTS = read_case("qwen3_tts_variants")
EXPECTED |= EXPECTED_VARIANTS
pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short")


@pytest.fixture(scope="module")
def base_folder():
    with synthetic_checkpoint("qwen3_tts") as folder:
        yield folder


@pytest.fixture(scope="module")
def base(base_folder):
    return ttsbook.load(base_folder, device="cpu", dtype="float32")


@pytest.fixture(scope="module")
def variants():
    with synthetic_checkpoint("qwen3_tts_variants") as folder:
        return ttsbook.load(folder, device="cpu", dtype="float32")


def assert_close(actual, key, kind):
    torch.testing.assert_close(torch.as_tensor(actual), EXPECTED[key], rtol=0, atol=BASE["tolerance"][f"{kind}_atol"])


def check_run(tts, name, run, voice, monkeypatch):
    settings = {key: run[key] for key in ("language", "max_frames", "instruct", "repetition_penalty") if key in run}
    if name in ("icl_whole", "dialect"):  # the other runs are the defaults
        settings["non_streaming_mode"] = run["non_streaming_mode"]
    in_one_plan = tts.say(run["text"], voice, temperature=0, **settings)
    assert torch.equal(in_one_plan.codes.T, EXPECTED[f"{name}.codes"])

    (mains, codes), laid_out, lay_out = record_logits(monkeypatch), [], qwen3.lay_out
    monkeypatch.setattr(qwen3, "lay_out", lambda *parts: laid_out.append(parts) or lay_out(*parts))
    speech = tts.say(run["text"], voice, temperature=0, chunk_frames=5, **settings)

    assert torch.equal(speech.codes.T, EXPECTED[f"{name}.codes"])
    assert speech.stop_reason == ("end" if run["ends_by"] == "eos" else "limit")
    assert_close(mains[0], f"{name}.first_logits", "logits")
    assert_close(mains[-1], f"{name}.last_logits", "logits")
    assert_close(torch.stack([codes[0], codes[14]]), f"{name}.first_predictor_logits", "logits")
    gaps = -torch.stack(codes).topk(2).values.diff().view(-1, 15)
    torch.testing.assert_close(gaps, EXPECTED[f"{name}.margins"][:, 1:], rtol=0, atol=BASE["tolerance"]["logits_atol"])
    if f"{name}.wave" in EXPECTED:
        assert_close(speech.audio, f"{name}.wave", "wave")

    (parts,) = laid_out
    ids = {key: EXPECTED.get(f"{name}.{key}_ids", torch.zeros(0)).tolist() for key in ("input", "ref", "instruct")}
    assert parts[1:3] == (ids["instruct"] + ids["input"][:3], ids["ref"][3:-2] + ids["input"][3:-5])
    cursor = qwen3.Cursor.start(tts.network, lay_out(*parts))
    assert_close(cursor.rows[0], f"{name}.prompt", "embedding")
    assert_close(cursor.text[0, : max(cursor.text.shape[1] - 1, 1)], f"{name}.trailing", "embedding")
    assert_close(tts.network.slow(cursor.rows)[0, -1], f"{name}.first_hidden", "hidden")


@pytest.mark.parametrize("name", VARIANTS["runs"])
def test_named_and_designed_voices(variants, name, monkeypatch):
    assert VARIANTS["tolerance"].items() <= BASE["tolerance"].items()
    run = VARIANTS["runs"][name]
    if "speaker" not in run:  # one checkpoint stands for both kinds, and VoiceDesign has no built-in voices
        monkeypatch.setattr(variants, "voices", [])
    check_run(variants, name, run, run.get("speaker"), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", BASE["runs"])
def test_cloned_voices(base, name, monkeypatch):
    voice = ttsbook.Voice(EXPECTED["reference.wave"], BASE["runs"][name].get("ref_text"), clean=False)
    check_run(base, name, BASE["runs"][name], voice, monkeypatch)


@pytest.mark.slow
def test_tokenizer(base):
    for number, text in enumerate(BASE["token_probes"]):
        assert base.tokenizer(text) == EXPECTED[f"tokens.{number}"].tolist()


@pytest.mark.slow
def test_encoders(base):
    wave = EXPECTED["reference.wave"]
    assert_close(log_mel(wave, 24000, bands=128).T, "reference.mel", "mel")
    assert_close(base.speaker_encoder(wave), "reference.speaker_embedding", "embedding")
    assert_close(base.codec.latent(wave)[0].T, "reference.latent", "latent")
    assert torch.equal(base.encode(wave).T, EXPECTED["reference.codes"])

    latent, clear = base.codec.latent(wave.repeat(9)), EXPECTED["long.margins"].amin(1) > 1e-4
    assert_close(latent[0].T[-4:], "long.latent_tail", "latent")
    assert clear.sum() > 100 and torch.equal(base.codec.quantize(latent).T[clear], EXPECTED["long.codes"][clear])


@pytest.mark.slow
def test_decoder_beyond_its_window(base):
    audio = base.decode(EXPECTED["decode.codes"].T).audio
    assert_close(audio[: 8 * 1920], "decode.wave_head", "wave")
    assert_close(audio[-8 * 1920 :], "decode.wave_tail", "wave")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_holds_no_second_copy(base_folder):
    script = (
        "import re, sys, ttsbook.api\n"
        "peak = lambda: 1024 * int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])\n"
        "before, tts = peak(), ttsbook.load(sys.argv[1], device='cpu', dtype='float32')\n"
        "parts = tts.network, tts.codec, tts.speaker_encoder\n"
        "print((peak() - before) / sum(t.nbytes for part in parts for t in part.state_dict().values()))"
    )
    assert float(subprocess.check_output([sys.executable, "-c", script, base_folder])) < 1.2
