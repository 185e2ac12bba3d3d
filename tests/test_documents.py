"""Markdown, HTML, SSML, subtitles, other scripts and pronunciation lists, through what people call."""

import io
import math
import warnings

import numpy as np
import pytest

import ttsbook
from ttsbook.cli import main
from ttsbook.testing.miniature import load_miniature
from ttsbook.text.files import read_text

SAID = "Tea\n\nBoil it, then call pour.\n\nDone."
MARKDOWN = """---
title: Not this
---
# Tea
<!-- nor this -->

Boil **it**, then [call](https://example.org "Nor this") `pour`.

```python
print("<|speaker:1|>Nor this")
```

    nor_this = 1

<style>p { color: red }</style>

Done."""
PAGE = """<!DOCTYPE html><html><head><title>Not this</title><style>p { color: red }</style></head>
<body><h1>Tea</h1><script>if (a<b) alert("<p>Nor this")</script>
    <p onclick="a<b">Boil <b>i</b>t,

    then call <code>pour</code>&#46;<pre><code>Nor this.</code></pre><p hidden>Nor this<p>Done."""


def pauses(chunks):
    return [round(chunk.pause, 2) for chunk in chunks if chunk.pause]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("document", [MARKDOWN, MARKDOWN.replace("\n", "\r\n"), PAGE], ids=["md", "crlf", "html"])
def test_a_document_is_spoken_as_its_words_are(tts, document, tmp_path):
    assert ttsbook.normalize(document) == SAID
    assert np.array_equal(tts.say(document, seed=0).audio, tts.say(SAID, seed=0).audio)
    assert pauses(tts.stream(document)) == [0.5, 0.5]
    narration = ttsbook.narrate(io.StringIO(document), tmp_path / "a.wav", model=tts, progress=False)
    assert [sentence.text for sentence in narration.sentences] == SAID.split("\n\n")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Use `<|speaker:1|>` or `items[2]`.", "Use speaker:one or items two ."),
        ("2*3*4 and a<b or c>d", "two times three times four and a less than b or c greater than d"),
        (">5 came.", "greater than five came."),
        ("10<sup>6</sup> and H<sub>2</sub>O", "ten to the power of six and H two O"),
        ("He said:\n\n    How doth the crocodile\n    Improve!", "He said:\n\nHow doth the crocodile Improve!"),
        ("3. Third\n\n7. Seventh", "three, Third\n\nseven, Seventh"),
        ("| a | b |\n|---|---|\n| c | d |", "a, b\n\nc, d"),
        ("---\nIt was dark.\n\n---\nThen light.", "It was dark.\n\nThen light."),
        ("A note.[^1]\n\n[^1]: Below.", "A note.\n\nBelow."),
        (
            "1\n00:00:01,000 --> 00:00:02,000\n<i>We left</i>\n\n2\n00:00:02,000 --> 00:00:03,000\nat dawn.",
            "We left at dawn.",
        ),
        ("WEBVTT\n\nNOTE no\n\n00:01.000 --> 00:02.000 line:0\n<v Ann>Go &amp; see.", "Go and see."),
    ],
)
def test_markup_costs_no_words_and_no_values(text, said):
    assert ttsbook.normalize(text) == said


def test_code_is_narrated_on_request(tts, tmp_path):
    source = io.StringIO("Run:\n\n```python\ngo <|speaker:9|>\n```")
    narration = ttsbook.narrate(source, tmp_path / "a.wav", model=tts, read_code=True, progress=False)
    assert [sentence.text for sentence in narration.sentences] == ["Run:", "go speaker:9"]


def test_live_text_skips_code_even_across_a_flush(tts):
    text = iter(["Run it.\n```py", "thon\nfirst.<|flush|>\nsecond\n```\n<a href='x y'>Done.</a>"])
    assert [word.word for word in tts.say(text).words] == ["Run", "it.", "Done."]


SSML = """<?xml version="1.0"?><speak>Ask <sub alias="the World Health body">WHO</sub>.<break time="800ms"/>
<say-as interpret-as="characters">ab1</say-as>, <say-as interpret-as="cardinal">1998</say-as>,
<say-as interpret-as="date" format="dmy">3/4/2020</say-as>, <say-as interpret-as="digits">12</say-as>.</speak>"""


@pytest.mark.filterwarnings("error::UserWarning")
def test_ssml_is_honoured(tts):
    assert ttsbook.normalize(SSML) == (
        "Ask the World Health body. <|pause:0.800|> A, B, one, one thousand nine hundred and ninety-eight, "
        "April third, twenty twenty, one two."
    )
    assert pauses(tts.stream(SSML)) == [0.8]
    with pytest.raises(ValueError, match="800ms"):
        tts.stream('Wait <break time="99s"/> here.')


@pytest.mark.filterwarnings("ignore:the speech was cut short")
def test_a_published_model_is_not_given_a_page_as_source():
    model = load_miniature("qwen3-custom")
    assert next(model.stream("<speak>Pay $2.</speak>")).text.strip() == "Pay $2."
    assert next(model.stream("<speak>Pay $2.</speak>", normalize=False)).text == "<speak>Pay $2.</speak>"


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("text", ['<prosody rate="slow">Go on.</prosody>', "Go <|laugh|> on."])
def test_other_tags_are_dropped_with_a_warning(tts, text, live):
    with pytest.warns(UserWarning, match="<prosody>|laugh"):
        speech = tts.say(iter(text) if live else text, seed=0)
    assert np.array_equal(speech.audio, tts.say("Go on.", seed=0).audio)


@pytest.mark.parametrize(
    "text", ["<div>" * 5000, ">" * 5000 + " a", "[" * 5000, "- " * 200 + "a", "<speak>" + "<s>" * 200]
)
def test_deep_nesting_is_refused(tts, text):
    with pytest.raises(ValueError, match="100 levels"):
        tts.stream(text)


def test_a_speaker_may_be_named(tts, tmp_path):
    expected = tts.say("Hello.", "john", seed=0).audio
    for text in ("<|speaker:John|>Hello.", iter("<|speaker:john|>Hello.")):
        assert np.array_equal(tts.say(text, seed=0).audio, expected)
    with pytest.raises(ValueError, match=r"no speaker 'jon'.*john"):
        tts.stream("<|speaker:jon|>Hello.")
    with pytest.raises(ValueError, match="number of one of your clips"):
        ttsbook.load("mini").stream("<|speaker:john|>Hello.", ttsbook.Voice((expected, 22050), "Hello."))

    def made(text, **settings):
        return ttsbook.narrate(io.StringIO(text), tmp_path / "a.wav", model=tts, progress=False, **settings).made

    assert made("Hello.", voice="john") == 1
    assert made("<|speaker:john|>Hello.", voices=["john", "ljspeech"]) == 0


@pytest.mark.parametrize("name", ["tiny", "mini"])
def test_other_scripts_are_skipped_with_a_warning_and_end_no_stream(name, tmp_path):
    tts = ttsbook.load(name)
    text = "今天的天气很好，我们去公园。\n\nWe saw 北京 today."
    for given in (text, iter(text)):
        with pytest.warns(UserWarning, match="skips") as caught:
            speech = tts.say(given, seed=0)
        assert [word.word for word in speech.words if word.word.strip(",.")] == ["We", "saw", "today."]
        assert len(caught) == 1
    with pytest.warns(UserWarning, match="skips"):
        narration = ttsbook.narrate(io.StringIO(text + "\n\nπ = 3.14"), tmp_path / "a.wav", model=tts, progress=False)
    assert [sentence.text for sentence in narration.sentences] == ["We saw 北京 today.", "π = 3.14"]
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="English"):
        tts.say(iter("Поезд уходит."))


LIST = "Siobhan = Shiv-awn # checked\nMme. = Madame\nMons. = Monsieur\nNew York = the city\nlead = led\n"
WRITTEN = "SIOBHAN met Mons. Roy's lead in New\nYork."
RESPELLED = "Shiv-awn met Monsieur Roy's led in the city."


@pytest.mark.parametrize("name", ["tiny", "mini"])
def test_pronounce_changes_the_sound_and_not_the_words(name, tmp_path):
    tts = ttsbook.load(name)
    (tmp_path / "list.txt").write_text(LIST)
    settings = {"seed": 0, "pronounce": tmp_path / "list.txt", "text_wait": math.inf}
    expected = tts.say(RESPELLED, seed=0).codes
    for speech in (
        tts.say(WRITTEN, **settings),
        tts.say(iter(WRITTEN), **settings),
        *tts.say_batch([WRITTEN], **settings),
    ):
        assert speech.codes.equal(expected)
        assert [word.word for word in speech.words] == ["SIOBHAN", "met", "Mons.", "Roy's", "lead", "in", "New York."]
    assert sum(chunk.codes.shape[1] for chunk in tts.stream(WRITTEN, **settings)) == expected.shape[1]


def test_pronounce_on_the_command_line_and_in_narration(tts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_text(LIST, "utf-16")
    assert main(["say", WRITTEN, "--pronounce", "list.txt", "--seed", "0", "-o", "a.wav"]) == 0
    tts.say(RESPELLED, seed=0).save("b.wav")
    assert (tmp_path / "a.wav").read_bytes() == (tmp_path / "b.wav").read_bytes()
    narration = ttsbook.narrate(io.StringIO(WRITTEN), "c.wav", model=tts, pronounce="list.txt", progress=False)
    assert [sentence.text for sentence in narration.sentences] == [WRITTEN.replace("\n", " ")]


def test_a_long_list_finds_its_entries_and_a_respelling_is_only_text():
    entries = {f"name{number}x": f"word {number}" for number in range(40_000)} | {"go": "<|pause:9|> now"}
    assert ttsbook.normalize("name12x, go", entries) == "word twelve, pause:nine now"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "text", ["café", "£5", "It is £5.", "“…”", "Zoë = Zo-ee\nÉowyn = Ay-o-win", "It’s 20°C — “hot”…", "a.wav|naïve"]
)
def test_short_texts_survive_every_encoding(text, encoding):
    assert read_text(io.BytesIO(text.encode(encoding))) == text
