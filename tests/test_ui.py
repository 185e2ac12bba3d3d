"""What the widgets are given to draw, for every family."""

import base64
import gzip
import json
import re

import numpy as np
import pytest

import ttsbook
from ttsbook import ui
from ttsbook.audio.signal import sound_url
from ttsbook.engine.recorder import TraceRecorder
from ttsbook.models.registry import listed_models
from ttsbook.sampling import Sampler
from ttsbook.testing.miniature import load_miniature
from ttsbook.transformer import AttentionRecorder
from ttsbook.window import policies

pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:this model has no voice")
TEXT = "Hi there, you."
TRACE_VIEWERS = (ui.attention, ui.tokens, ui.sampling_lab, ui.vocoder_lab, ui.rope_view)


@pytest.fixture(scope="module", params=["tiny", "qwen3", "fish", "cosyvoice", "voxcpm", "minicpmo"])
def take(request, tts):
    name = request.param
    model = tts if name == "tiny" else load_miniature(name)
    settings = {"seed": 0, "max_frames": 24}
    if name in ("qwen3", "fish", "voxcpm"):
        settings["voice"] = ttsbook.Voice(tts.say("It is me.", seed=0), "Me.")
    if name == "voxcpm":
        settings["min_len"] = 12
    return name, model, settings, ui.record(model, TEXT, **settings)


@pytest.fixture(scope="module", params=["tiny", "mini"])
def bundled(request):
    return request.param, ttsbook.load(request.param)


def table(packed):
    return np.frombuffer(base64.b64decode(packed["cells"]), np.uint8).reshape(packed["rows"], packed["columns"]) / 255


def test_recording_changes_nothing(take):
    _, model, settings, recording = take
    assert recording.speech.codes.allclose(model.say(TEXT, **settings).codes, atol=1e-5)


def test_each_row_of_attention_adds_up_to_one(take):
    name, *_, recording = take
    view = ui.attention(recording)
    layers, heads = view.data["sizes"]["slow"]
    weights = view.ask("weights", "slow", layers - 1, heads - 1)
    assert np.allclose((table(weights["prompt"]) ** 2).sum(1) + (table(weights["past"]) ** 2).sum(1), 1, atol=0.03)
    assert weights["prompt"]["columns"] == len(view.data["keys"]) and len(view.data["ranking"]) == layers * heads
    assert ("fast" in view.data["sizes"]) == (name in ("tiny", "qwen3", "fish"))
    if "fast" in view.data["sizes"]:
        assert np.allclose((table(view.ask("weights", "fast", 0, 1)["frames"]) ** 2).sum(1), 1, atol=0.03)
    words = [word["word"] for word in view.data["words"]]
    assert words and words == TEXT.split()[: len(words)]
    assert np.all(np.diff([word[edge] for word in view.data["words"] for edge in ("start", "end")]) >= 0)


def test_the_token_viewer_shows_the_codes_and_plays_fewer_codebooks(take):
    name, *_, recording = take
    view = ui.tokens(recording)
    codes = recording.speech.codes
    assert np.allclose(view.data["values"][-len(codes) :], codes, atol=0.006)
    assert ("chances" in view.data) == (name != "voxcpm")
    sounds = [view.ask("first", count) for count in view.data["counts"]]
    assert len({sound["sound"] for sound in sounds}) == {"tiny": 4, "qwen3": 5, "fish": 5}.get(name, 1)
    assert len({sound["seconds"] for sound in sounds}) == 1


def test_the_sampling_lab_replays_the_take(take):
    name, *_, recording = take
    if name == "voxcpm":
        with pytest.raises(ValueError, match="draws no tokens"):
            ui.sampling_lab(recording)
        return
    view = ui.sampling_lab(recording)
    starts = [knob["start"] for knob in view.data["knobs"]]
    assert view.ask("hear", *starts) == view.data["sound"] != view.ask("hear", 1.9, 2, *starts[2:])
    assert view.ask("filters", 1, 0, 1, 1, *starts[2:])["stages"][-1]["left"] == (3 if name == "minicpmo" else 1)


def test_the_vocoder_lab_is_for_those_with_a_vocoder(take):
    name, *_, recording = take
    if name in ("qwen3", "fish", "voxcpm"):
        with pytest.raises(ValueError, match="CosyVoice 2"):
            ui.vocoder_lab(recording)
        return
    view = ui.vocoder_lab(recording)
    made = [view.ask("render", *choice) for choice in [(0, "whole"), (12, "whole"), (0, "carried"), (0, "dropped")]]
    assert {each["seconds"] for each in made} == {len(recording.speech.audio) / recording.speech.sample_rate}
    assert made[2]["output"] != made[3]["output"] and made[0]["pitch"] != made[1]["pitch"]


def test_the_other_views_hold_for_every_family(take):
    name, model, settings, recording = take
    scores = ui.rope_view(recording).data["evictions"][30]["scores"]
    assert np.allclose(scores["realigned"], scores["fresh"], atol=0.011) and scores["left"] != scores["fresh"]
    assert ui.play(model.stream(TEXT, **settings)).speech.codes.shape == recording.speech.codes.shape
    if name in ("tiny", "minicpmo"):
        view = ui.cache_view(model, "One. Two. Three. Four and five and six.", window=20, max_frames=999)
        modes = view.data["modes"]
        assert max(len(step["runs"]) for step in modes["reindex"]["steps"]) == 2 and json.dumps(modes)
    else:
        with pytest.raises(ValueError, match="no attention modes to compare; tiny, mini and MiniCPM-o"):
            ui.cache_view(model)


def test_recording_is_bounded_and_the_viewers_show_what_there_is(tts):
    with pytest.warns(UserWarning, match="limit of 1,000,000 bytes"):
        recording = ui.record(tts, "This is longer than a megabyte of notes can cover.", seed=0, most_bytes=10**6)
    shown = ui.attention(recording).data
    assert shown["full"] and shown["seconds"] < len(recording.speech.audio) / 22050 / 2
    assert len(ui.tokens(recording).data["values"][0]) == shown["steps"]
    recorder = AttentionRecorder(most_bytes=10**5)
    with pytest.warns(UserWarning, match="limit"):
        tts.say("A plain recorder has a limit too.", recorder=recorder)
    assert recorder.full and sum(part.nbytes for parts in recorder.weights.values() for part in parts) <= 10**5


def test_wrong_arguments_say_what_is_wanted(tts):
    for viewer in TRACE_VIEWERS:
        with pytest.raises(ValueError, match=r"ui\.record"):
            viewer(tts)
    with pytest.raises(ValueError, match=r"tts\.stream"):
        ui.play("Hello.")
    with pytest.raises(ValueError, match=r"ttsbook\.load"):
        ui.record("tiny", TEXT)
    with pytest.raises(ValueError, match="cannot honour attention="):
        ui.cache_view(tts, attention="reindex")
    with pytest.raises(ValueError, match="without attention"):
        ui.attention(tts.trace_with(TraceRecorder(layers=()), TEXT, {}))


def test_a_viewer_takes_a_trace_as_it_takes_a_recording(tts):
    recording = ui.record(tts, TEXT, seed=0)
    assert recording.trace.speech is recording.speech
    assert "<audio" in recording._repr_html_()
    trace = tts.trace(TEXT, seed=0)
    for viewer in TRACE_VIEWERS:
        assert viewer(trace).data == viewer(recording).data
    assert "attention" not in vars(trace)  # no viewer built the table of every head


def ban_even_codes(logits, step):
    if step.codebook is not None:
        logits = logits.clone()
        logits[::2] = -float("inf")
    return logits


@pytest.mark.parametrize(
    "settings",
    [
        {"sampler": Sampler(temperature=1.2, min_p=0.1)},
        {"code_sampler": Sampler(top_k=5, repetition_penalty=1.5)},
        {"logits_processor": ban_even_codes},
        {"attention": lambda *arguments: policies.sliding_window(*arguments, window=12)},
        {"repetition_penalty": 1.2, "top_p": 0.9},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_viewers_keep_the_settings_of_a_trace(tts, settings):
    text = "Hi there. And you?"
    trace = tts.trace(text, **settings)
    json.dumps([viewer(trace).data for viewer in TRACE_VIEWERS], allow_nan=False)
    assert ui.attention(trace).static()

    lab = ui.sampling_lab(trace)
    temperature, top_k, top_p, repetition_penalty, length_penalty = (knob["start"] for knob in lab.data["knobs"])
    assert lab.ask("hear", temperature, top_k, top_p, repetition_penalty, length_penalty) == lab.data["sound"]

    moved = tts.say(text, seed=trace.request.seed, **settings | {"temperature": 0.7, "repetition_penalty": 3})
    assert lab.ask("hear", 0.7, top_k, top_p, 3, length_penalty) == sound_url(moved.audio, moved.sample_rate)


def test_the_lab_shows_a_code_with_its_own_sampler(tts):
    lab = ui.sampling_lab(tts.trace(TEXT, seed=0, code_sampler=Sampler(top_k=5)))
    starts = [knob["start"] for knob in lab.data["knobs"]]
    assert lab.ask("filters", 3, 1, *starts)["stages"][-1]["left"] == 5


def test_temperature_removes_no_tokens(tts):
    lab = ui.sampling_lab(tts.trace(TEXT, seed=0))
    cold = lab.ask("filters", 3, 3, 0.01, 0, 1, 1, 1)["stages"]
    assert [stage["left"] for stage in cold] == [1024] * 5
    assert cold[-1]["bits"] < cold[0]["bits"]


def test_each_word_stands_above_its_own_phonemes(bundled):
    _, model = bundled
    shown = ui.attention(model.trace("Go on. Pay 3 cats.", seed=0)).data
    words = [part for part in shown["layout"] if part["kind"] == "text"]
    assert [word["spelling"][0] for word in words] == ["ɡ", "ˈ", "p", "θ", "k"]
    for word in words:
        below = shown["keys"][word["first"] : word["stop"]]
        assert "".join(key["label"] for key in below).strip() == word["spelling"]
    assert not {"^", "$"} & {key["label"] for key in shown["keys"] if key["kind"] == "text"}


def test_a_stored_view_is_small_and_holds_each_sound_once(bundled):
    _, model = bundled
    trace = model.trace("One head follows the words.", seed=0)
    views = [viewer(trace) for viewer in (ui.attention, ui.tokens, ui.sampling_lab, ui.rope_view)]
    views.append(ui.compare({"one": trace.speech, "two": model.say(TEXT, seed=0)}))
    for view in views:
        page = view.static()
        pack = gzip.decompress(base64.b64decode(re.search('data-pack="(.*?)"', page)[1])).decode()
        sounds = re.findall(r'data:audio[^"]+', page + pack)
        assert len(sounds) == len(set(sounds))
        assert len(page) - sum(map(len, sounds)) < 35_000, view.data["title"]


def test_a_preview_keeps_a_label_as_text(tts):
    label = '<b src="data:x">$\\oops$'
    page = ui.compare({label: tts.say("Yes.", seed=0)}).static()
    assert "&lt;b src=&quot;data:x&quot;&gt;" in page

    trace = load_miniature("qwen3").trace("$\\oops$ 你好", seed=0, max_frames=9, non_streaming_mode=True)
    assert "<img" in ui.attention(trace).static()


def test_the_studio_opens_on_a_model_that_imitates_and_knows_what_is_a_download(tmp_path):
    panel = ui.studio()
    assert panel.ask("load", panel.ask("current")["name"])["clones"]

    downloads = panel.data["downloads"]
    assert set(panel.data["models"]) - set(downloads) == {"tiny", "mini"}
    assert all(re.fullmatch(r"[\d.]+ GB", size) for size in downloads.values())
    assert ui.studio({"here": str(tmp_path), "hub": "someone/model"}).data["downloads"] == {"hub": "unknown size"}


def test_the_studio_offers_the_controls_that_the_model_has(take):
    name, model, *_ = take
    panel = ui.studio(model)
    label, *others = panel.data["models"]
    assert others == list(listed_models())

    controls = panel.ask("load", label)
    assert controls["clones"] == (name != "tiny")
    assert ("top_k" in controls["settings"]) == (name != "voxcpm")
    assert ("cfg" in controls["settings"]) == (name in ("cosyvoice", "minicpmo", "voxcpm"))
