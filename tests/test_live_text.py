"""tiny on text that is still being written, and in each attention mode."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch

from ttsbook.models.tiny import fused
from ttsbook.models.tiny import model as tiny
from ttsbook.streaming.modes import Memory
from ttsbook.text.normalization import read_aloud


def codes(chunks):
    return torch.cat([chunk.codes for chunk in chunks], dim=1)


@pytest.mark.parametrize("ending", ["", " ", "\n\n* * *"])
def test_trickled_text_is_the_whole_text_with_one_final_chunk(tts, ending):
    text = "Dr. Fox paid 3.50 at 9 a.m. today.<|speaker:1|>No!" + ending
    chunks = list(tts.stream(iter(text), seed=0))
    assert torch.equal(codes(chunks), tts.say(text, seed=0).codes)
    assert [chunk.is_final for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert chunks[-1].timing.is_final and [c.timing.chunk_index for c in chunks] == list(range(len(chunks)))


def test_a_sentence_is_spoken_to_its_end_before_more_text_is_asked_for(tts):
    heard, alone = [], tts.say("Wait for me.", seed=0).codes

    def writer():
        yield "Wait for me. "
        assert torch.equal(codes(heard), alone)
        yield "Thanks."

    for chunk in tts.stream(writer(), seed=0):
        heard.append(chunk)
    assert codes(heard).shape[1] > alone.shape[1]


def test_words_and_numbers_reach_the_phonemiser_whole(tts, monkeypatch):
    words, read, phonemize = ["seven", "7,777,777", "and", "3.14159", "extraordinary"] * 12, [], tiny.phonemize
    monkeypatch.setattr(tiny, "phonemize", lambda text: read.append(text) or phonemize(text))
    chunks = list(tts.stream(iter(" ".join(words)), max_frames=1))
    fitting = [text for text in read if len(phonemize(text)) - 2 <= tiny._MOST_SYMBOLS]
    spelt = [part for word in words for part in read_aloud(word).split()]
    assert len(fitting) == len(chunks) and [word.rstrip(",") for text in fitting for word in text.split()] == spelt


def test_closing_from_another_thread_stops_at_the_next_frame(tts, monkeypatch):
    frames, draw, asked = [], fused._Round.step, []

    def counting(*arguments):
        frames.append(1)
        if len(frames) == 3:
            (closer := threading.Thread(target=stream.close)).start()
            closer.join()
        return draw(*arguments)

    monkeypatch.setattr(fused._Round, "step", counting)
    stream = tts.stream((asked.append(1) or "On and on it goes. " for _ in range(99)), chunk_frames=50)
    assert list(stream) == [] and len(frames) == 3 and len(asked) == 1


def test_a_closed_stream_frees_its_cache_and_leaves_the_iterator_usable(tts, monkeypatch):
    made, source = [], (text for text in ["One two three. ", "Four."])
    monkeypatch.setattr(tiny, "Memory", lambda *settings: made.append(weakref.ref(m := Memory(*settings))) or m)
    stream = tts.stream(source)
    next(stream)
    stream.close()
    gc.collect()
    assert made[0]() is None and list(stream) == [] and list(source) == ["Four."]


@pytest.mark.parametrize(
    ("scraps", "message"),
    [
        ([], "empty"),
        ([" ", "..."], "empty"),
        (["Hi. ", 3], "string"),
        (["<|speaker:9|>Hi."], "speaker 9"),
        (["Поезд."], "English"),
    ],
)
def test_bad_live_text_is_named_when_it_arrives(tts, scraps, message):
    stream = tts.stream(iter(scraps))
    with pytest.raises(ValueError, match=message):
        list(stream)


def test_the_writers_own_error_comes_after_the_sound_already_due(tts):
    def writer():
        yield "So far so good. "
        raise ConnectionError("the writer went away")

    heard = []
    with pytest.raises(ConnectionError):
        heard.extend(tts.stream(writer(), seed=0))
    assert torch.equal(codes(heard), tts.say("So far so good.", seed=0).codes)


@pytest.mark.parametrize(
    ("mode", "window", "spans"),
    [("full_attention", None, 8), ("sliding_window", 30, 1), ("sliding_recompute", None, 2), ("reindex", None, 3)],
)
def test_each_mode_bounds_the_cache_and_ignores_the_chunk_size(tts, mode, window, spans):
    text, settings = "Row the boat. " * 8, {"seed": 0, "attention": mode, "window": window}
    chunks = list(tts.stream(text, chunk_frames=3, **settings))
    span = tts.say("Row the boat.", seed=0).codes.shape[1] + len(tiny.phonemize("Row the boat."))
    assert max(chunk.cache_length for chunk in chunks) == pytest.approx(spans * span, rel=0.25)
    speech = tts.say(text, **settings)
    assert torch.equal(codes(chunks), speech.codes) and speech.stop_reason == "end"
    assert np.abs(np.concatenate([chunk.audio for chunk in chunks]) - speech.audio).max() < 1e-3
