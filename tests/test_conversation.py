"""Unit windows and snapshots, against a list of token ids kept by hand."""

import random

import pytest
import torch
from small_models import byte_tokenizer, small_lm
from transformers import DynamicCache

from ttsbook.streaming.decoder import StreamDecoder
from ttsbook.streaming.duplex import DuplexRules, reply
from ttsbook.streaming.snapshot import Conversation, TurnState
from ttsbook.streaming.units import UnitWindow, WindowSettings

MODEL, TOKENIZER = small_lm(), byte_tokenizer()
END, LISTEN, CHUNK_END, TURN_END, SPEECH_START, UNIT_TAG = range(258, 264)
MARKER = TOKENIZER.encode("\n\nprevious: ")


def feed(window, ids):
    return window.decoder.feed(window.decoder.embed(ids))


def new_window(prefix=(1, 2, 3), suffix=(END,), model=MODEL, **settings):
    window = UnitWindow(StreamDecoder(model), TOKENIZER, WindowSettings(**settings))
    feed(window, prefix)
    window.protect(suffix)
    feed(window, suffix)
    return window


def add_unit(window, text, **how):
    window.start_unit()
    feed(window, ids := TOKENIZER.encode(text))
    window.end_unit(ids=ids, **how)


def cache_tensors(window):
    return [tensor.clone() for layer in window.decoder.cache.layers for tensor in (layer.keys, layer.values)]


def expected_eviction(settings, fixed, said, units, open_ids):
    """What should be left, worked out one unit at a time on plain lists."""

    def length():
        return fixed + sum(len(ids) for ids, _, _ in units) + len(open_ids or [])

    due = settings["mode"] == "basic" and length() > settings["high"]
    for unit in [unit for unit in units if unit[1] != "system"]:
        if due and length() > settings["low"]:
            units = [other for other in units if other is not unit]
        elif settings["mode"] == "context" and len(units) > settings["max_units"]:
            units = [other for other in units if other is not unit]
            words = [] if unit[2] else [token for token in unit[0] if token < END]
            said = (said + words)[::-1][: settings["previous_max_tokens"]][::-1]
    return said, units


@pytest.mark.parametrize("seed", range(60))
def test_the_cache_follows_the_books_through_any_events(seed):
    rng = random.Random(seed)
    settings = dict(mode=["off", "basic", "context"][seed % 3], high=30, low=rng.randint(0, 30))
    settings |= dict(max_units=rng.randint(0, 4), previous_max_tokens=rng.choice([0, 3, 12]))
    prefix, suffix = [1, 2, 3][: rng.randint(0, 3)], [END, 5][: rng.randint(0, 2)]
    talk = Conversation(window := new_window(prefix, suffix, **settings))
    said, units, open_ids, saved = [], [], None, None
    for _ in range(60):
        event = rng.choices(["feed", "end", "enforce", "save", "restore", "discard"], [6, 5, 4, 1, 1, 2])[0]
        if event == "feed":
            if open_ids is None:
                window.start_unit()
            feed(window, new := rng.choices([*range(60, 70), LISTEN, END, UNIT_TAG], k=rng.randint(0, 6)))
            open_ids = (open_ids or []) + new
        elif event == "end" and open_ids is not None:
            kind, listening = rng.choice(["audio", "omni", "video"] * 3 + ["system"]), rng.random() < 0.3
            window.end_unit(kind, open_ids, listening=listening)
            units, open_ids = units + ([(open_ids, kind, listening)] if open_ids else []), None
        elif event == "enforce":
            count = len(units)
            if saved is None:
                said, units = expected_eviction(settings, len(prefix + suffix), said, units, open_ids)
            assert window.enforce() == (len(units) < count)
        elif event == "save":
            talk.save()
            saved = said, units, open_ids
        elif event == "restore":
            assert talk.restore() == (saved is not None)
            (said, units, open_ids), saved = saved or (said, units, open_ids), None
        elif event == "discard":
            talk.discard()
            saved = None
        previous = MARKER + said if said else []
        kept = prefix + previous + suffix + [token for ids, _, _ in units for token in ids] + (open_ids or [])
        assert window.balanced() and window.decoder.length == len(kept)
        assert window.previous == (TOKENIZER.decode(previous), tuple(previous))
        if kept:
            fresh = new_window(kept, ())
            torch.testing.assert_close(cache_tensors(window)[:2], cache_tensors(fresh)[:2], atol=1e-4, rtol=0)
            protected = len(prefix + previous + suffix)  # these never saw a unit, so they match in every layer
            for ours, theirs in zip(cache_tensors(window), cache_tensors(fresh), strict=True):
                torch.testing.assert_close(ours[:, :, :protected], theirs[:, :, :protected], atol=1e-4, rtol=0)


def test_stats_summary_and_reset():
    window = new_window(mode="context", max_units=1, previous_max_tokens=50)
    add_unit(window, "hi<|turn_eos|>")
    add_unit(window, "....", listening=True)
    add_unit(window, "there")
    window.enabled = False
    assert not window.enforce()
    window.enabled = True
    assert window.enforce() and not window.enforce() and window.start_unit() == 3
    assert window.stats() == {
        **dict(cache_length=23, unit_count=1, unit_lengths=[5], unit_total_length=5, protected_length=18),
        **dict(prefix_length=3, previous_length=14, suffix_length=1, previous_text_length=2, previous_id_count=2),
        **dict(offset=7, enabled=True, generated_id_count=5, pending_unit_id=3, next_unit_id=4),
        "settings": dict(mode="context", high=8000, low=6000, max_units=1, previous_max_tokens=50),
    }
    assert window.summary() == {
        **dict(mode="context", cache_length=23, unit_count=1, eviction_events=1, dropped_tokens=-7, dropped_units=2),
        **dict(spoken_text="there", spoken_id_count=5, previous_text="hi", previous_id_count=2),
        **dict(offset=7, protected_length=18),
    }
    window.enabled = False
    window.reset()
    assert not any(value for name, value in window.stats().items() if name != "settings")
    assert window.settings.max_units == 1 and window.previous == ("", ()) and window.start_unit() == 0


def test_misuse_is_named_and_changes_nothing():
    window = new_window(mode="basic", high=5, low=5)
    with pytest.warns(UserWarning, match="no unit is open"):
        window.end_unit()
    add_unit(window, "one")
    feed(window, [7])
    with pytest.warns(UserWarning, match="8 entries and the books 7"):
        assert not window.enforce() and not window.balanced() and window.decoder.length == 8
    window.start_unit()
    for mistake, message in [
        (window.start_unit, "still open"),
        (window.protect, "still open"),
        (lambda: window.end_unit("text"), "kind"),
        (lambda: WindowSettings(mode="sliding"), "basic"),
        (lambda: WindowSettings(high=10, low=11), "low"),
        (lambda: window.decoder.feed(torch.zeros(1, 2, 64)), r"\[n, 64\]"),
        (lambda: window.decoder.truncate(9), "length"),
        (lambda: new_window(model=small_lm("gpt2"), mode="basic"), "rotary"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_an_interrupted_forward_pass_leaves_no_trace():
    window = new_window(mode="context", max_units=0)
    add_unit(window, "....", listening=True)

    def interrupt(*_):
        raise KeyboardInterrupt

    with MODEL.model.layers[1].register_forward_pre_hook(interrupt):
        assert window.enforce()  # with nothing to note, there is no forward pass
    add_unit(window, "words")
    before, stats = cache_tensors(window), window.stats()
    with MODEL.model.layers[1].register_forward_pre_hook(interrupt):
        for action in (window.enforce, lambda: feed(window, [1, 2])):
            with pytest.raises(KeyboardInterrupt):
                action()
            assert window.stats() == stats and all(map(torch.equal, cache_tensors(window), before))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("own_generator", [True, False])
def test_a_restored_call_is_one_that_never_speculated(dtype, own_generator):
    model = small_lm(dtype=dtype)
    rules = DuplexRules(listen=LISTEN, chunk_end=CHUNK_END, turn_end=TURN_END, speech_start=SPEECH_START)

    def second(talk, heard):
        window, state = talk.window, talk.state
        window.start_unit()
        ids = reply(window.decoder, feed(window, heard).logits, rules, state.duplex, talk.generator, most=4)
        window.end_unit(ids=ids)
        window.enforce()
        talk.history.append(ids)
        state.mel_state["buffer"][0] += torch.rand(2)
        state.encoder_cache.update(*torch.rand(2, 1, 1, 1, 2), 0)
        state.audio_chunk_index, state.has_generated = state.audio_chunk_index + 1, not state.has_generated

    def call(speculate):
        torch.manual_seed(1)
        state = TurnState(mel_state={"buffer": [torch.zeros(2), None], "frames": 3}, encoder_cache=DynamicCache())
        window = new_window(model=model, mode="context", max_units=2, previous_max_tokens=6)
        talk = Conversation(window, torch.Generator().manual_seed(2) if own_generator else None, state)
        for moment in range(8):
            if speculate:
                assert f"encoder_cache={moment}, history={moment}" in repr(talk.save())
                second(talk, [9, 9, 9])
                assert talk.restore() and talk.snapshot is None
            second(talk, [moment + 10])
        floats = [
            *cache_tensors(window),
            state.mel_state["buffer"][0],
            state.encoder_cache.layers[0].keys,
            torch.rand(1),
        ]
        return floats, (talk.history, window.summary(), state.duplex, state.audio_chunk_index, state.has_generated)

    (floats, rest), (patient_floats, patient_rest) = call(True), call(False)
    assert rest == patient_rest and rest[1]["dropped_units"] == 6 and all(map(torch.equal, floats, patient_floats))


def test_a_reset_makes_a_snapshot_stale():
    talk = Conversation(new_window())
    talk.save()
    talk.window.reset()
    feed(talk.window, [5] * 9)
    with pytest.warns(UserWarning, match="cannot restore"):
        assert not talk.restore() and talk.window.decoder.length == 9
