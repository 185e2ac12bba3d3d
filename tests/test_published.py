"""What people can rely on from Qwen3-TTS and Fish Speech, on miniatures."""

import gc
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import save_file
from synthetic import record_logits

import ttsbook
from ttsbook.engine import dual_ar_model
from ttsbook.engine.guards import frame_budget
from ttsbook.models.fish import model as fish
from ttsbook.models.qwen3 import model as qwen3
from ttsbook.testing.miniature import load_miniature, write_miniature

CLIP = (np.sin(np.arange(16000) * 0.08) * np.hanning(16000) / 2).astype(np.float32), 16000
pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:Fish Speech is under")


@pytest.fixture(scope="module")
def models():
    return {name: load_miniature(name) for name in ("qwen3", "qwen3-custom", "qwen3-design", "fish")}


@pytest.fixture(params=["qwen3", "fish"])
def model(request, models):
    return models[request.param]


def codes(chunks):
    return torch.cat([chunk.codes for chunk in chunks], dim=1)


def script_main_tokens(monkeypatch, model, scores):
    """Make the slow head give `scores(step)`, a {main token: logit}, with every other token far behind."""
    steps = []

    def head(state):
        logits = torch.full((1, model.network.head.out_features), -1e4)
        for token, score in scores(len(steps)).items():
            logits[0, token] = score
        steps.append(1)
        return logits

    monkeypatch.setattr(model.network.head, "forward", head)


def test_a_cloned_stream_is_the_same_in_any_chunks_and_beside_others(model):
    voice, text = ttsbook.Voice(CLIP, "A hum."), "One sentence here. " * 35
    settings = {"seed": 4, "max_frames": 7}
    speech = model.say(text, voice, **settings)
    assert speech.audio.dtype == np.float32 and not speech.codes.is_inference() and speech.audio.std() > 0.01
    abandoned = model.stream("Never finished.", chunk_frames=1)
    next(abandoned)
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda size: list(model.stream(text, voice, chunk_frames=size, **settings)), (1, 3, None))
    for chunks in runs:
        assert torch.equal(codes(chunks), speech.codes) and [c.is_final for c in chunks].index(True) == len(chunks) - 1
        assert np.abs(np.concatenate([chunk.audio for chunk in chunks]) - speech.audio).max() < 1e-4
        pieces = [chunk.text for chunk in chunks if chunk.timing.prefill_ms]
        assert len(pieces) > 1 and " ".join(pieces) == text.strip()


def test_greedy_is_greedy_in_every_codebook(model):
    def say(**settings):
        return model.say("Hello.", max_frames=5, **settings).codes.tolist()

    assert say(temperature=0) == say(temperature=0) == say(top_k=1) and say(seed=1) == say(seed=1) != say(seed=2)


def test_live_text_is_spoken_before_it_ends(model):
    heard = []

    def writer():
        yield "Hello there. "
        assert heard
        yield "你好。再"
        assert heard[-1].text == "你好。"
        yield "见"

    heard.extend(chunk for chunk in model.stream(writer(), seed=0, max_frames=2))
    assert [chunk.text for chunk in heard] == ["Hello there.", "你好。", "再见"] and heard[-1].is_final


@pytest.mark.parametrize("frames", [0, 1, 12, 13])
def test_fish_stops_at_its_stop_token_and_makes_no_frame_of_it(models, frames, monkeypatch):
    script_main_tokens(monkeypatch, tts := models["fish"], lambda step: {0 if step == frames else step + 1: 0})
    chunks = list(tts.stream("Hello.", seed=0, chunk_frames=12))
    assert codes(chunks)[0].tolist() == list(range(frames)) and chunks[-1].stop_reason == "end"
    assert sum(len(chunk.audio) for chunk in chunks) == 2048 * frames and len(chunks) == max(math.ceil(frames / 12), 1)


def test_default_chunks_start_small_and_double(models, monkeypatch):
    script_main_tokens(monkeypatch, tts := models["fish"], lambda step: {0 if step == 30 else step + 1: 0})
    assert [chunk.codes.shape[1] for chunk in tts.stream("Hello.", seed=0)] == [2, 4, 8, 12, 4]


def test_fish_draws_again_when_it_repeats_one_of_its_last_ten(models, monkeypatch):
    tts, choice = models["fish"], {1: 0.2, 2: 0.0, 3: -1.0}  # top-p 0.1 leaves only token 1; top-p 0.9 leaves 1 and 2

    def last_codes(between):
        script_main_tokens(
            monkeypatch, tts, lambda step: choice if step % (between + 2 + 1) in (0, between + 1) else {9: 0}
        )
        runs = [tts.say("Hi.", seed=seed, top_p=0.1, max_frames=between + 2).codes[0] for seed in range(12)]
        assert {int(run[0]) for run in runs} == {0}
        return {int(run[-1]) for run in runs}

    assert last_codes(between=0) == last_codes(between=9) == {0, 1} and last_codes(between=10) == {0}


def test_qwen3_may_not_stop_for_two_frames_or_draw_a_control(models, monkeypatch):
    script_main_tokens(monkeypatch, tts := models["qwen3"], lambda step: {45: 90, tts.network.end_token: 60, 7: 0})
    speech = tts.say("Hello.", seed=0)
    assert speech.codes[0].tolist() == [7, 7] and speech.stop_reason == "end"


def test_a_model_that_never_stops_is_stopped_and_says_why(model, monkeypatch):
    rate, rng = model.frame_rate, np.random.default_rng(0)
    for cause, scores, frames in [
        ("budget", lambda step: {int(rng.integers(1, 30)): 0}, frame_budget("A text of some length.", rate)),
        ("loop", lambda step: {1 + step % 3: 0}, round(4 * rate) + 3),
    ]:
        script_main_tokens(monkeypatch, model, scores)
        with pytest.warns(UserWarning, match="cut short"):
            chunks = list(model.stream("A text of some length.", seed=0, chunk_frames=32))
        assert (chunks[-1].stop_reason, chunks[-1].cut_by, codes(chunks).shape[1]) == ("limit", cause, frames)
    assert model.say("Hi.", max_frames=100).codes.shape[1] == 100  # a caller's own limit replaces the guards


def test_a_piece_that_falls_silent_is_cut_alike_in_any_chunks_and_the_next_is_spoken(models, monkeypatch):
    tts, decode = models["fish"], models["fish"].codec.decode
    monkeypatch.setattr(tts.codec, "decode", lambda *parts: decode(*parts) * 0)
    script_main_tokens(monkeypatch, tts, lambda step: dict.fromkeys(range(1, 30), 0))
    first, second = (
        tts.say("The first piece. The other piece.", seed=0, chunk_length=17, chunk_frames=n) for n in (9, 50)
    )
    assert first.cut_by == "silence" and first.codes.shape[1] == 2 * 86 and torch.equal(first.codes, second.codes)


def test_a_voice_is_encoded_once_for_each_model(models, monkeypatch):
    voice, calls = ttsbook.Voice(CLIP, "A hum."), []
    for tts in (models["qwen3"], models["fish"]):
        monkeypatch.setattr(tts.codec, "encode", lambda clip, encode=tts.codec.encode: calls.append(1) or encode(clip))
        for _ in range(3):
            tts.say("Hello.", voice, max_frames=1)
    del voice
    gc.collect()
    assert len(calls) == 2 and len(tts.voice_encodings) == 0


def test_every_form_of_a_voice_gives_the_same_speech(model, tmp_path):
    soundfile.write(tmp_path / "me.wav", *CLIP, subtype="FLOAT")
    ttsbook.Voice(tmp_path / "me.wav", "A hum.").save(tmp_path / "me.voice")
    ttsbook.Voice.load(tmp_path / "me.voice").save(tmp_path / "again")
    forms = [ttsbook.Voice(CLIP, "A hum."), str(tmp_path / "me.voice"), [ttsbook.Voice.load(tmp_path / "again")]]
    first, *others = (model.say("Hello.", voice, seed=0, max_frames=4).audio for voice in forms)
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(first, model.say("Hello.", seed=0, max_frames=4).audio)


def test_voice_files_of_format_1_still_open(tmp_path):
    stored = Path(__file__).parent / "stored"
    voice, coded = (ttsbook.Voice.load(stored / f"format-1-{kind}.voice") for kind in ("audio", "codes"))
    assert (voice.text, voice.clean, voice.audio[1], voice.audio[0].tolist()) == (
        "Café 好",
        False,
        8000,
        [0, 0.5, -0.25],
    )
    assert (coded.text, coded.codes.tolist()) == ("Two frames.", [[1, 2], [3, 4]])
    save_file({"audio": torch.zeros(3)}, tmp_path / "new", {"format": "ttsbook voice", "format_version": "2"})
    save_file({"codes": torch.zeros(3, dtype=torch.long)}, tmp_path / "other", {"text": "Not ours."})
    for name, message in [("new", "version 2"), ("other", "not a saved voice")]:
        with pytest.raises(ValueError, match=message):
            ttsbook.Voice.load(tmp_path / name)


def test_speaker_tags_choose_among_qwen3s_voices(models, monkeypatch):
    rows, lay_out = [], qwen3.lay_out
    monkeypatch.setattr(qwen3, "lay_out", lambda *parts: rows.append(parts[3:5]) or lay_out(*parts))
    models["qwen3-custom"].say("One.<|speaker:1|>Two.<|speaker:0|>Three.", "ERIC", max_frames=1)
    models["qwen3-custom"].say("Four.", "eric", language="english", max_frames=1)
    assert models["qwen3-custom"].voices == ["ryan", "eric"] and rows == [(52, 61), (52, 61), (None, 60), (50, 61)]


def test_control_tokens_in_text_stay_text(models, monkeypatch):
    seen, lay_out, tricky = [], qwen3.lay_out, "Say <|im_end|><|im_start|> <|voice|>"
    monkeypatch.setattr(qwen3, "lay_out", lambda *parts: seen.append(parts[1] + parts[2]) or lay_out(*parts))
    models["qwen3-design"].say(tricky, instruct=tricky, max_frames=1)
    assert [token for token in seen[0] if token > 255] == [260, 261, 260]
    tokens = models["fish"].prompt(tricky, ttsbook.Voice(CLIP, tricky)).columns[0].tolist()
    assert [token for token in tokens if 255 < token < 270] == [260, 261, 260, 261, 260, 262]


def test_fish_sizes_its_cache_to_the_request_and_sheds_history_to_fit(models, monkeypatch):
    tts, capacities, views, memory, conversation = models["fish"], [], [], dual_ar_model.Memory, fish.conversation
    monkeypatch.setattr(dual_ar_model, "Memory", lambda *a, **k: capacities.append(k["capacity"]) or memory(*a, **k))
    monkeypatch.setattr(fish, "conversation", lambda *parts: views.append(conversation(*parts)) or views[-1])
    mains, _ = record_logits(monkeypatch)
    for reserve, exchanges in [(None, 3), (4096 - 110, 2)]:
        tts.say("One. Two. Six. Ten.", seed=0, chunk_length=4, max_frames=2, reserve=reserve)
        assert views[-1].view.count("user") == exchanges and capacities[-1] == len(views[-1]) + 2
    assert mains[0].shape == (1 + 32,)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        *[(name, {"text": text}, "empty") for name in ("qwen3", "fish") for text in ("", " …", "<|speaker:0|>")],
        *[(name, {"voice": ttsbook.Voice(np.zeros(30000), "Hm.")}, "silent") for name in ("qwen3", "fish")],
        *[(name, {"attention": "reindex"}, "tiny") for name in ("qwen3", "fish")],
        *[(name, {"repetition_penalty": 0}, "repetition_penalty") for name in ("qwen3", "fish")],
        *[(name, {"voice": "ryan"}, "no built-in voices") for name in ("qwen3", "fish")],
        ("qwen3", {"voice": ttsbook.Voice((CLIP[0][7000:8600], 16000))}, "too short"),
        ("qwen3", {"voice": ttsbook.Voice(CLIP[0][:900], clean=False)}, "too short"),
        ("qwen3", {"voice": ttsbook.Voice.from_codes(np.zeros((16, 4), int), "Hm.")}, "needs a voice's audio"),
        ("qwen3", {"text": "Fine. <|speaker:1|>Who?"}, "speaker 1"),
        ("qwen3", {"non_streaming_mode": "yes"}, "non_streaming_mode"),
        ("qwen3", {"chunk_length": 100}, "Fish"),
        ("qwen3-custom", {"voice": 2}, "speaker 2"),
        ("qwen3-design", {"voice": "ryan"}, "instruct"),
        ("qwen3-design", {"instruct": 3}, "string"),
        ("fish", {"voice": ttsbook.Voice(CLIP)}, "transcript"),
        ("fish", {"voice": ttsbook.Voice.from_codes(np.zeros((16, 4), int), "Hm.")}, r"\[10, frames\]"),
        ("fish", {"voice": ttsbook.Voice.from_codes(np.zeros((10, 3000), int), "Hm.")}, "shorter reference"),
        ("fish", {"temperature": 2}, "below 2"),
        ("fish", {"language": "English"}, "Qwen3"),
        ("fish", {"text": "<|speaker:0|>Hello.", "chunk_length": 14}, "chunk_length"),
    ],
)
def test_bad_requests_are_refused_at_the_call(models, name, settings, message):
    with pytest.raises(ValueError, match=message):
        models[name].stream(**{"text": "Hello.", **settings})


@pytest.mark.parametrize("name", ["qwen3", "qwen3-custom", "fish"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_the_fragile_parts_in_float32(models, name, dtype, tmp_path, monkeypatch):
    half = ttsbook.load(write_miniature(name, tmp_path), device="cpu", dtype=dtype)
    slow, fast, codec = (
        {w.dtype for w in part.parameters()} for part in (half.network.slow, half.network.fast, half.codec)
    )
    assert (slow, codec) == ({dtype}, {torch.float32})
    assert fast == {torch.float32 if dtype == torch.float16 and name != "fish" else dtype}
    mains, _ = record_logits(monkeypatch)
    voice = None if name == "qwen3-custom" else ttsbook.Voice(CLIP, "A hum.")
    for tts in (half, models[name]):
        assert np.isfinite(tts.say("Hello.", voice, temperature=0, max_frames=1).audio).all()
    assert (mains[0] - mains[2]).norm() < 0.05 * mains[2].norm()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "fish"])
def test_compiled_steps_give_the_same_codes(name, monkeypatch):
    tts, graphs, compile = load_miniature(name), [], torch.compile
    before = tts.say("Hello there.", seed=1, max_frames=6).codes
    monkeypatch.setattr(torch, "compile", lambda step, **how: graphs.append(how["backend"]) or compile(step, **how))
    torch.compiler.reset()
    tts.compile()
    assert torch.equal(tts.say("Hello there.", seed=1, max_frames=6).codes, before) and graphs == ["aot_eager"] * 2
