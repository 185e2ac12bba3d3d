"""What people can rely on from tiny."""

import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch

import ttsbook
from ttsbook.models.tiny import model as tiny
from ttsbook.models.tiny.network import END
from ttsbook.models.tiny.record import BUNDLED
from ttsbook.sampling import InvalidProbabilitiesError

TEXT = "The lamp is on the desk. Is it lit?"


def joined(chunks):
    return np.concatenate([chunk.audio for chunk in chunks])


def test_speech_is_audible_mono_float32(tts, tmp_path):
    speech = tts.say(TEXT, seed=0)
    assert speech.audio.dtype == np.float32 and speech.audio.shape == (speech.codes.shape[1] * 1024,)
    assert 1.5 < len(speech.audio) / speech.sample_rate < 4 and 0.02 < speech.audio.std() < 0.2
    assert speech.stop_reason == "end" and not speech.codes.is_inference()
    for suffix in ("wav", "flac", "mp3"):
        speech.save(tmp_path / f"out.{suffix}")
        assert soundfile.info(tmp_path / f"out.{suffix}").duration == pytest.approx(len(speech.audio) / 22050, abs=0.1)


@pytest.mark.parametrize("size", [None, 1, 2, 7, 10**9])
def test_chunk_size_changes_nothing(tts, size):
    whole, chunks = tts.say(TEXT, "john", seed=3), list(tts.stream(TEXT, "john", seed=3, chunk_frames=size))
    assert torch.equal(torch.cat([chunk.codes for chunk in chunks], dim=1), whole.codes)
    assert np.abs(joined(chunks) - whole.audio).max() < 1e-3
    assert [chunk.is_final for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    timings = [chunk.timing for chunk in chunks]
    assert [timing.is_final for timing in timings] == [chunk.is_final for chunk in chunks]
    assert [timing.chunk_index for timing in timings] == list(range(len(chunks)))
    assert [t.total_steps_so_far for t in timings] == np.cumsum([chunk.codes.shape[1] for chunk in chunks]).tolist()
    assert sum(timing.prefill_ms > 0 for timing in timings) == 2  # one for each sentence


def test_a_text_longer_than_the_cache_is_spoken_whole_and_without_drift(tts):
    chunks = list(tts.stream("We counted the boats in the harbour, one by one. " * 10, seed=0, chunk_frames=5))
    codes = torch.cat([chunk.codes for chunk in chunks], dim=1)
    assert sum(chunk.timing.prefill_ms > 0 for chunk in chunks) == 10 and chunks[-1].stop_reason == "end"
    assert np.abs(joined(chunks) - tts.decode(codes).audio).max() < 1e-3


def test_first_audio_reads_only_the_first_sentence(tts, monkeypatch):
    read, phonemize = [], tiny.phonemize
    monkeypatch.setattr(tiny, "phonemize", lambda text: read.append(text) or phonemize(text))
    assert len(next(tts.stream("This comes first. " + "And this can wait. " * 5000)).audio) > 0
    assert read == ["This comes first."]


def test_seeds_and_greed(tts):
    def codes(**settings):
        return tts.say("Good morning.", **settings).codes.tolist()

    assert codes(seed=1) == codes(seed=np.int64(1)) != codes(seed=2)
    assert codes(temperature=0) == codes(temperature=1e-9) == codes(top_k=1) == codes(top_p=0)
    assert codes(seed=1, top_k=10**6) == codes(seed=1) and codes() != codes()
    torch.manual_seed(5)
    first = codes()
    torch.manual_seed(5)
    assert codes() == first


def test_voices_by_name_number_or_tag(tts):
    assert tts.voices == ["ljspeech", "john"]
    john, other = tts.say("Hello there.", "john", seed=0), tts.say("Hello there.", seed=0)
    for same in (tts.say("Hello there.", 1, seed=0), tts.say("<|speaker:1|>Hello there.", seed=0)):
        assert np.array_equal(same.audio, john.audio)
    low, high = (tts.codec.decode(speech.codes[None])[1].median() for speech in (john, other))
    assert low < 150 < high


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("\ufeffI’m so\u00adr\u200bry,\r\n  “cafe\u0301”…", 'I\'m sorry, "café"...'),
        ("One.\n\n* * *\n\nTwo.", "One.\n\nTwo."),
        ("<|speaker:0|>One.<|speaker:1|> <|speaker:0|>Two.", "One. Two."),
        (iter(["Hel", "lo the", "re."]), "Hello there."),
    ],
)
def test_texts_that_sound_the_same(tts, text, plain):
    assert np.array_equal(tts.say(text, seed=0).audio, tts.say(plain, seed=0).audio)


def test_streams_do_not_disturb_each_other(tts):
    lines = ["Red lorry.", "Yellow lorry.", "Green van."]
    alone = [joined(tts.stream(line, seed=0)) for line in lines]
    abandoned = tts.stream(lines[0], seed=0)
    first = next(abandoned)
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda line: joined(tts.stream(line, seed=0)), lines))
    for actual, expected in zip([*together, joined([first, *abandoned])], [*alone, alone[0]], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("limit", [1, 4])
def test_max_frames_is_for_each_piece(tts, limit):
    with pytest.warns(UserWarning, match="cut short"):
        speech = tts.say(TEXT, max_frames=limit)
    assert speech.codes.shape[1] == 2 * limit and speech.stop_reason == "limit"


def test_a_network_that_stalls_is_stopped_and_one_that_overflows_is_named():
    broken = ttsbook.load()
    broken.network.main_head.bias[[0, END]] = torch.tensor([1e4, -1e4])
    with pytest.warns(UserWarning, match="cut short"):
        assert broken.say("Hello there.").stop_reason == "limit"
    broken.network.code_head.bias[0] = math.nan
    with pytest.raises(InvalidProbabilitiesError, match="fast step"):
        broken.say("Hello there.")


def test_encoding_keeps_the_sound(tts):
    speech = tts.say(TEXT, seed=0)
    codes = tts.encode(speech.audio)
    assert codes.shape == speech.codes.shape and torch.equal(codes, tts.encode(speech))
    before, after = (tts.codec.decode(each[None])[0] for each in (speech.codes, codes))
    assert (after - before).abs().mean() < (before.roll(4, -1) - before).abs().mean() / 2
    assert np.array_equal(tts.decode(codes.numpy().astype(np.int32)).audio, tts.decode(codes).audio)
    assert tts.encode(speech.audio[:10]).shape == (8, 1)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_speaks(tts, dtype):
    half, full = (model.say("Hello there.", temperature=0) for model in (ttsbook.load(dtype=dtype), tts))
    assert half.stop_reason == "end" and half.audio.dtype == np.float32
    assert len(half.audio) == pytest.approx(len(full.audio), rel=0.3)
    assert half.audio.std() == pytest.approx(full.audio.std(), rel=0.3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *[
            ({"text": text}, "empty")
            for text in ("", " \n", "... ?! --", "\ufeff\u200b", "<|speaker:0|> <|speaker:1|>")
        ],
        *[({"text": text}, "string") for text in (None, 7, b"bytes", ["fine", 3])],
        ({"text": "Поезд уходит утром."}, "English"),
        ({"text": "Fine so far. <|speaker:99|>A stranger."}, "speaker 99"),
        ({"voice": "jon"}, "ljspeech.*john"),
        *[({"voice": v}, "Qwen3-TTS") for v in (ttsbook.Voice("me.wav", "Hi."), "me.wav", np.zeros(9))],
        *[({"temperature": value}, "temperature") for value in (-1, math.nan, math.inf, "hot", True)],
        *[({"top_p": value}, "top_p") for value in (-0.1, 1.1)],
        *[({"top_k": value}, "top_k") for value in (-1, 2.5)],
        *[({"seed": value}, "seed") for value in (-1, 2**64, "one")],
        ({"max_frames": 0}, "max_frames"),
        ({"chunk_frames": 0}, "chunk_frames"),
        ({"instruct": "Whisper it."}, "Qwen3-TTS"),
        ({"temprature": 1}, "temperature"),
        ({"attention": "sliding"}, "sliding_window"),
        ({"attention": "sliding_window", "window": 0}, "window must be"),
        ({"attention": "reindex", "window": 50}, "not of reindex"),
        ({"recorder": True}, "AttentionRecorder"),
    ],
)
def test_bad_requests_are_refused_at_the_call(tts, settings, message):
    with pytest.raises(ValueError, match=message):
        tts.stream(**{"text": "Hello.", **settings})


@pytest.mark.parametrize(
    "codes",
    [np.zeros((8, 3)), np.zeros((8, 0), int), np.zeros((7, 3), int), np.full((8, 3), 1024), np.full((8, 3), -1)],
)
def test_bad_codes_are_refused(tts, codes):
    with pytest.raises(ValueError, match="codes must be"):
        tts.decode(codes)


@pytest.mark.parametrize("audio", [np.zeros(0), np.full(2000, math.nan), None, (np.zeros(2000), 0), __file__])
def test_bad_audio_is_refused(tts, audio):
    with pytest.raises(ValueError, match=r"audio|sample rate"):
        tts.encode(audio)


def test_damaged_and_future_folders_are_refused(tmp_path):
    folder = shutil.copytree(BUNDLED, tmp_path / "model")
    weights, config = folder / "network.safetensors", folder / "config.json"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"network.safetensors is damaged"):
        ttsbook.load(folder)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        ttsbook.load(folder)


def test_the_weights_fit_in_20_megabytes():
    # mini and its flow have limits of their own, in test_mini.py.
    weights = [*BUNDLED.glob("*.safetensors"), *BUNDLED.parent.glob("*.safetensors")]
    assert 0 < sum(path.stat().st_size for path in weights) <= 20e6
