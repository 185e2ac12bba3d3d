"""Speed, pauses, sample rate, word times and live text's breaks, for every model."""

import io
import math
import random
import threading
import time

import numpy as np
import pytest
import soundfile
import torch

import ttsbook
from ttsbook.audio.effects import Stretcher
from ttsbook.cli import main
from ttsbook.pipeline import Pipeline
from ttsbook.speech import join_chunks
from ttsbook.stages import load_stage
from ttsbook.testing.miniature import load_miniature

NAMES = ["tiny", "mini", "qwen3", "fish", "voxcpm", "cosyvoice", "minicpmo"]
FLOWS = ("cosyvoice", "minicpmo")
pytestmark = pytest.mark.filterwarnings(
    "ignore:this model has no voice", "ignore:the speech was cut short", "ignore:Fish Speech is under"
)


@pytest.fixture(scope="module")
def models():
    return {name: ttsbook.load(name) if name in ("tiny", "mini") else load_miniature(name) for name in NAMES}


def quick(name):
    own = {"voxcpm": {"min_len": 6, "steps": 2}, "cosyvoice": {"steps": 1}, "minicpmo": {"steps": 1}}
    return own.get(name, {}) | {"seed": 7} | ({} if name in ("tiny", "mini") else {"max_frames": 12})


def written(words):
    return [word for _, _, word in words]


def seconds(speech):
    return len(speech.audio) / speech.sample_rate


def pitch(speech):
    import parselmouth

    hertz = parselmouth.Sound(speech.audio.astype(float), speech.sample_rate).to_pitch().selected_array["frequency"]
    return np.median(hertz[hertz > 0])


@pytest.mark.parametrize("name", NAMES)
def test_all_three_at_once_in_say_stream_and_batch(models, name):
    tts, text = models[name], "<|pause:0.25|>One, two. <|pause:0.8|> Three!<|pause:0.5|>"
    settings = quick(name) | {"speed": 1.25, "sample_rate": 8000}
    whole = tts.say(text, **settings)
    chunks = list(tts.stream(text, chunk_frames=3, **settings))
    assert {chunk.sample_rate for chunk in chunks} == {8000} == {whole.sample_rate}
    assert [chunk.is_final for chunk in chunks] == [False] * (len(chunks) - 1) + [True]

    for other in (join_chunks(chunks), tts.say_batch([text, "No."], **settings)[0]):
        assert len(other.audio) == len(whole.audio) and np.abs(other.audio - whole.audio).max() < 2e-3
        assert written(other.words) == ["One,", "two.", "Three!"]
        np.testing.assert_allclose([word[:2] for word in other.words], [word[:2] for word in whole.words], atol=1e-6)

    one, two, three = whole.words
    assert 0.25 <= one.start < one.end <= two.start and two.end + 0.8 <= three.start < three.end <= seconds(whole) - 0.5
    assert not any(whole.pcm16[:3000]) and not any(whole.pcm16[-6000:])
    assert whole.words_are_estimates == (name not in ("tiny", "mini"))

    usual = tts.say(text, **quick(name))
    assert seconds(whole) - 1.55 == pytest.approx((seconds(usual) - 1.55) / 1.25, abs=0.03 if name in FLOWS else 1e-3)


@pytest.mark.parametrize("speed", [0.25, 0.6, 1.7, 4])
def test_speed_keeps_the_pitch_and_moves_the_words(tts, speed):
    text = "We are all on the way home, and we will be there in an hour."
    usual, changed = (tts.say(text, "john", 0, speed=each) for each in (None, speed))
    assert len(changed.audio) == round(len(usual.audio) / speed) and torch.equal(changed.codes, usual.codes)
    assert abs(12 * math.log2(pitch(changed) / pitch(usual))) < 1
    np.testing.assert_allclose([word.end * speed for word in changed.words], [word.end for word in usual.words], 1e-3)


@pytest.mark.parametrize("speed", [0.25, 0.5, 0.9, 2, 3.3, 4])
def test_a_stretch_is_the_same_however_it_is_cut(speed):
    random_numbers = np.random.default_rng(0)
    for length in (1, 300, 20_000):
        sound = random_numbers.uniform(-0.5, 0.5, length).astype(np.float32)
        whole = Stretcher(speed, 22050)(sound, last=True)
        stretcher = Stretcher(speed, 22050)
        parts = [stretcher(part) for part in np.split(sound, np.sort(random_numbers.integers(0, length, 9)))]
        assert np.array_equal(np.concatenate([*parts, stretcher(sound[:0], last=True)]), whole)
        assert len(whole) == round(length / speed)


def test_a_flow_model_stretches_its_own_mel(models, monkeypatch):
    monkeypatch.setattr("ttsbook.engine.delivery.Stretcher", None)
    for name in FLOWS:
        settings = quick(name) | {"max_frames": 70, "logits_processor": lambda logits, step: logits.clamp_max(0)}
        usual = models[name].say("Some more words to say, and more.", **settings)
        fast = join_chunks(list(models[name].stream("Some more words to say, and more.", speed=4, **settings)))
        assert seconds(fast) == pytest.approx(seconds(usual) / 4, abs=0.02)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("Hi.", {"speed": 0.2}, "speed must be a number from 0.25 to 4"),
        ("Hi.", {"speed": math.nan}, "speed must be"),
        ("Hi.", {"sample_rate": 8000.5}, "sample_rate must be a whole number"),
        ("Hi.", {"text_wait": -1}, "text_wait must be"),
        ("Hi.", {"first_clause": 1}, "first_clause must be"),
        ("Hi. <|pause:soon|>", {}, "a pause is written as"),
        ("Hi. <|pause:1e9|>", {}, "a pause is written as"),
        ("Hi. <|pause:61|>", {}, "up to 60"),
        ("<|pause:1|> ... <|flush|>", {}, "no words"),
        ("Hi. <|pause:1|> <|speaker:9|> There.", {}, "no speaker 9"),
    ],
)
def test_bad_input_is_refused_at_the_call(tts, text, settings, cause):
    with pytest.raises(ValueError, match=cause):
        tts.stream(text, **settings)


@pytest.mark.parametrize("name", ["tiny", "mini"])
def test_a_pause_adds_silence_and_changes_nothing_else(models, name):
    plain = models[name].say("<|speaker:1|>It rained. We left.", seed=0)
    paused = models[name].say("<|speaker:1|>It rained. <|pause:0.5|> We left.", seed=0)
    assert torch.equal(paused.codes, plain.codes) and len(paused.audio) == len(plain.audio) + 11025


def test_a_voice_file_is_encoded_once_however_many_pauses(models, tts, tmp_path, monkeypatch):
    mini, encoded = models["mini"], []
    ttsbook.Voice(tts.say("This is how I speak.", seed=0), "This is how I speak.").save(tmp_path / "me.voice")
    encode = mini.encode_voice
    monkeypatch.setattr(mini, "encode_voice", lambda voice: encoded.append(1) or encode(voice))
    mini.say("One.<|pause:0.1|>Two.<|pause:0.1|>Three.", tmp_path / "me.voice", seed=0)
    assert len(encoded) == 1


WRITTEN = [
    "“It’s $3.50,” said Dr. Lee — at 9:30 on 4 July 1776 & not later —",
    "Call 555-1234 or pay 5 km of string. "
    + "Then 1,234,567,890,123 more, and 987,654,321,098 more again, " * 2
    + "now.",
    "naïve café… (really?!) <|speaker:1|>Yes; co-operate.",
]


@pytest.mark.parametrize("name", ["tiny", "mini"])
@pytest.mark.parametrize("text", WRITTEN, ids=["money", "long", "marks"])
def test_words_are_as_written_whole_or_in_fragments(models, name, text):
    speech = models[name].say(text, seed=0)
    assert written(speech.words) == text.replace("<|speaker:1|>", "").split()
    times = [time for word in speech.words for time in word[:2]]
    assert times == sorted(times) and times[-1] <= seconds(speech) + 1e-9

    cuts = sorted(random.Random(0).sample(range(len(text)), 12))
    fragments = [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    chunks = list(models[name].stream(iter(fragments), seed=0, text_wait=math.inf))
    assert written(join_chunks(chunks).words) == written(speech.words)


@pytest.mark.parametrize("normalize", [None, True])
@pytest.mark.parametrize("name", ["qwen3", "fish", "cosyvoice"])
def test_a_published_models_words_are_as_written_too(models, name, normalize):
    text = "It’s $3.50, and 12 more. 你好。"
    speech = models[name].say(text, normalize=normalize, **quick(name))
    assert written(speech.words) == text.split() and speech.words_are_estimates


def test_markup_is_not_among_the_words(tts):
    assert written(tts.say("# Title\n\nA **bold** [link](http://x.y).", seed=0).words) == [
        "Title",
        "A",
        "bold",
        "link.",
    ]


def test_a_words_times_are_where_its_sound_is(tts):
    speech = tts.say("Stop. <|pause:1|> Go on. Now!", seed=0, speed=0.8, sample_rate=16000)
    inside = np.zeros(len(speech.audio), bool)
    for start, end, _ in speech.words:
        inside[int(start * 16000) : int(end * 16000)] = True
    assert inside.mean() < 0.7 and (speech.audio[inside] ** 2).sum() > 0.98 * (speech.audio**2).sum()


@pytest.mark.parametrize(("name", "slack"), [("tiny", 1), ("mini", 3)])
def test_a_stream_that_is_closed_early_knows_what_it_has_said(models, name, slack):
    text = "We walked along the river for most of the long afternoon and into the night."
    whole = models[name].say(text, seed=0)
    stream, made = models[name].stream(text, seed=0, chunk_frames=4), 0
    for chunk in stream:
        made += seconds(chunk)
        assert all(word.end <= made for word in chunk.words)
        if made > 2:
            stream.close()

    heard, truth = stream.text_until(1.9).split(), whole.text_until(1.9).split()
    assert heard == text.split()[: len(heard)] and abs(len(heard) - len(truth)) <= slack and 3 < len(truth) < 12
    assert len(stream.text_until(100).split()) < 12 and stream.text_until(0) == ""


def test_pcm16_and_mulaw(tts):
    chunk = list(tts.stream("Hello there.", seed=0, sample_rate=8000))[2]
    assert np.abs(np.frombuffer(chunk.pcm16, "<i2") / 32767 - chunk.audio).max() < 2e-5
    decoded, _ = soundfile.read(io.BytesIO(chunk.mulaw), channels=1, samplerate=8000, format="RAW", subtype="ULAW")
    assert len(chunk.mulaw) == len(chunk.audio) and np.linalg.norm(decoded - chunk.audio) < 0.03 * np.linalg.norm(
        decoded
    )


def stalling(fragments, release):
    yield from fragments
    assert release.wait(20), "the text was never spoken"


@pytest.mark.parametrize(
    ("fragments", "settings"),
    [
        (["Hello there."], {"text_wait": 0.01}),
        (['"Who is it?" '], {}),
        (["It was 1984."], {"text_wait": 0.01}),
        (["no stop at all<|fl", "ush|>"], {"text_wait": math.inf}),
        (["Well, if you like,", " we"], {"first_clause": True, "text_wait": math.inf}),
    ],
)
@pytest.mark.parametrize("name", ["tiny", "mini", "qwen3", "cosyvoice"])
def test_text_is_spoken_though_no_more_comes(models, name, fragments, settings):
    release = threading.Event()
    stream = models[name].stream(stalling(fragments, release), **settings, **quick(name))
    assert any(len(chunk.audio) for chunk in stream)
    release.set()
    assert list(stream)[-1].is_final


def test_a_slow_writer_does_not_split_a_number_or_a_name(tts):
    def slowly():
        for fragment in ["Dr.", " Lee paid 3.", "50 today."]:
            yield fragment
            time.sleep(0.25)

    chunks = list(tts.stream(slowly(), seed=0, text_wait=0.2))
    assert {chunk.text for chunk in chunks} - {""} == {"Dr. Lee paid 3.50 today."}


def test_with_no_wait_all_the_text_is_read_on_the_callers_thread(tts):
    threads = set()
    fragments = (threads.add(threading.get_ident()) or fragment for fragment in ["One.", " Two. ", "Three."])
    list(tts.stream(fragments, text_wait=math.inf))
    assert threads == {threading.get_ident()}


def test_the_command_line_and_narration_take_them(tts, tmp_path):
    text = "One. <|pause:2|> Two."
    flags = ["--speed", "1.5", "--sample-rate", "8000"]
    assert main(["say", text, "--seed", "0", "-o", str(tmp_path / "a.wav"), *flags]) == 0
    audio, rate = soundfile.read(tmp_path / "a.wav")
    assert rate == 8000 and np.abs(audio - tts.say(text, seed=0, speed=1.5, sample_rate=8000).audio).max() < 1e-4

    options = {"model": tts, "progress": False, "speed": 1.5, "sample_rate": 8000}
    first, second = ttsbook.narrate(io.StringIO("<|pause:1|>" + text), tmp_path / "b.wav", **options).sentences
    audio, rate = soundfile.read(tmp_path / "b.wav")
    assert rate == 8000 and first.start == 1 and second.start - first.end == pytest.approx(2)
    assert second.start <= second.words[0][0] < second.words[0][1] <= second.end <= len(audio) / rate


def test_two_stages_make_a_pause_and_refuse_a_speed(tts):
    request = {"text": "One. <|pause:1|> Two.", "seed": 0}
    (request["payload"],) = load_stage("tiny")([request])
    (sound,) = load_stage("tiny", "vae")([request])
    np.testing.assert_allclose(sound.values, tts.say(request["text"], seed=0).audio, atol=1e-4)
    assert "cannot honour speed" in str(load_stage("tiny")([{"text": "One.", "speed": 2}])[0].error)


@pytest.mark.slow
def test_a_pipeline_takes_them(tts):
    arguments = {"text": "One. <|pause:1|> Two.", "seed": 0, "speed": 0.8, "sample_rate": 16000}
    with Pipeline("tiny") as pipeline:
        ours, theirs = pipeline.say(**arguments), tts.say(**arguments)
    assert ours.words == theirs.words and np.abs(ours.audio - theirs.audio).max() < 2e-3
