"""Text as people bring it. The expected values in stored/ are model-labelled."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ttsbook.audio import resample
from ttsbook.audio.transcriber import Transcriber
from ttsbook.cli import main
from ttsbook.evaluation.quality import word_error
from ttsbook.models.tiny import model as tiny
from ttsbook.narration.plan import plan
from ttsbook.testing.miniature import load_miniature
from ttsbook.text.files import read_text
from ttsbook.text.normalization import read_aloud

pytestmark = pytest.mark.filterwarnings("ignore:the text has tags")
CASES = json.loads((Path(__file__).parent / "stored" / "text_cases.json").read_text(encoding="utf-8"))
MORE_CASES = json.loads((Path(__file__).parent / "stored" / "more_text_cases.json").read_text(encoding="utf-8"))


def cases(key):
    chosen = [pytest.param(c["text"], c["expect"][key], id=c["id"]) for c in CASES if key in c["expect"]]
    return pytest.mark.parametrize(("text", "expected"), chosen)


def words(text):
    return " ".join(re.findall(r"[a-z]+(?:'[a-z]+)?|\d", text.lower()))


@pytest.fixture
def said(tts, monkeypatch):
    """The words that tiny is given to pronounce."""
    monkeypatch.setattr(tiny, "_spoken_parts", lambda phrase: heard.append(phrase) or ["ə"])
    heard = []

    def read(text):
        heard.clear()
        list(tts.start(tts.request(text, {})).pieces)
        return words(" ".join(heard))

    return read


@cases("says")
def test_the_right_words_are_said(said, text, expected):
    assert said(text) == expected
    assert words(" ".join(read_aloud(line.spoken) for line in plan(text))) == expected


@cases("same_as")
def test_untidy_text_sounds_as_the_tidy_one(tts, text, expected):
    assert np.array_equal(tts.say(text, seed=0).audio, tts.say(expected, seed=0).audio)


@pytest.mark.parametrize("case", MORE_CASES, ids=lambda case: case["id"])
def test_a_written_form_gives_the_codes_of_its_spoken_one(tts, case):
    assert tts.say(case["text"], seed=0).codes.equal(tts.say(case["expect"]["same_as"], seed=0).codes)


@cases("error")
def test_what_cannot_be_said_is_refused(tts, text, expected):
    with pytest.raises(ValueError, match=f"(?i){expected}"):
        tts.stream(text)


@pytest.mark.long
def test_whisper_hears_those_words(tts):
    spoken = [case for case in CASES if len(case["expect"].get("says", "x" * 999)) < 300]
    clips = [resample(tts.say(case["text"], "john", seed=0).audio, tts.sample_rate, 16000) for case in spoken]
    listener = Transcriber()
    assert word_error([case["expect"]["says"] for case in spoken], listener.transcribe(clips), listener.normalise) < 10


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$1, $0.50, $1.01 or -$4", "one dollar fifty cents one dollar and one cent or minus four dollars"),
        ("£3bn, 5€ or $10-$20", "three billion pounds five euros or ten dollars to twenty dollars"),
        ("$5 to go, $3 monthly", "five dollars to go three dollars monthly"),
        ("at 7pm, 10:05 AM, 12:00 or 14:00", "at seven p m ten oh five a m twelve o'clock or fourteen hundred"),
        ("It is due Jan. 5, 2024.", "it is due january fifth twenty twenty four"),
        ("on 2024-03-05", "on march fifth twenty twenty four"),
        ("25/12/2020, not 3/4/2020", "december twenty fifth twenty twenty not three four twenty twenty"),
        ("the 4th of July 1776", "the fourth of july seventeen seventy six"),
        ("1990-1995 and the '80s", "nineteen ninety to nineteen ninety five and the eighties"),
        ("1500 people in 1066", "one thousand five hundred people in ten sixty six"),
        ("-5°C, 1 ft, 60 mph", "minus five degrees celsius one foot sixty miles per hour"),
        ("Call 555-0142.", "call five five five zero one four two"),
        (
            "v1.2.3, .5, 007, 2 3/4",
            "v one point two point three zero point five zero zero seven two and three quarters",
        ),
        ("See No. 5 on p. 12, e.g. Fig. 3.", "see number five on page twelve for example figure three"),
        ("Mr Smith vs. Gen. Lee, etc.", "mister smith versus general lee et cetera"),
        ("CHAPTER IV. I met the BBC.", "chapter four i met the bbc"),
        ("Henry VIII saw Rocky II.", "henry the eighth saw rocky two"),
        ("USD 20, 5 EUR or ~$3", "twenty dollars five euros or about three dollars"),
        ("10^3 is not 2e-5", "ten to the power of three is not two times ten to the power of minus five"),
        ("Ring +44 20 7946 on Tues. at 9.", "ring plus four four two zero seven nine four six on tuesday at nine"),
        ("Add 1/2 tsp. of dust, to 40 µm.", "add one half teaspoon of dust to forty micrometers"),
        ("Write to jo@mail.org", "write to jo at mail dot org"),
        ("𝐛𝐨𝐥𝐝 ﬁne 👍🏽❤️ COVID-19", "bold fine covid nineteen"),
        ("> A _very_ [good day](http://a.b/c_(d)) ~~off~~", "a very good day off"),
        ("| a | b |\n|---|---|\n| c | d |\n```python\nrun\n```", "a b c d"),
        ("<|endoftext|>Go<|im_start|>on", "go on"),
    ],
)
def test_other_texts_of_the_same_kinds(said, text, expected):
    assert said(text) == expected


def test_published_models_read_raw_text_unless_asked():
    model, text = load_miniature("qwen3-custom"), "**Pay**\u00a0$2.\u200b"
    for given, normalize, read in [
        (text, None, "**Pay** $2."),
        (text, True, "Pay two dollars."),
        (iter(text), True, "Pay two dollars."),
    ]:
        assert next(model.stream(given, normalize=normalize)).text == read


def test_text_has_limits_that_name_a_remedy(tts):
    with pytest.raises(ValueError, match=r"200,000; use stream or narrate"):
        tts.say("Word. " * 40_000)
    with pytest.raises(ValueError, match="5,000,000"):
        tts.stream("Word. " * 1_000_000)
    with pytest.raises(ValueError, match="5,000,000"):
        read_text(io.BytesIO(b"Word. " * 4_000_000))


SENTENCE = "“It’s at the café,” she said."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
def test_files_and_standard_input_sound_alike_in_any_encoding(tts, encoding, tmp_path, monkeypatch):
    content = ("\ufeff" * ("16" in encoding) + SENTENCE + "\r\n").encode(encoding)
    (tmp_path / "a.txt").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content), "ascii"))
    monkeypatch.setattr("ttsbook.cli.speaking.load", lambda *_, **__: tts)
    tts.say(SENTENCE, seed=0).save(tmp_path / "plain.wav")
    for source in (["--file", str(tmp_path / "a.txt")], ["-"]):
        assert main(["say", *source, "--seed", "0", "-o", str(tmp_path / "out.wav")]) == 0
        assert (tmp_path / "out.wav").read_bytes() == (tmp_path / "plain.wav").read_bytes()


def test_a_terminals_colours_are_not_read_out():
    assert read_text(io.BytesIO(b"\x1b[1;32mAll green.\x1b[0m")) == "All green."


def test_an_argument_survives_an_ascii_locale(tts, tmp_path):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "ttsbook", "say", SENTENCE.encode(), "--seed", "0", "-o", "a.wav"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert np.abs(soundfile.read(tmp_path / "a.wav")[0] - tts.say(SENTENCE, seed=0).audio).max() < 1e-3


@pytest.mark.parametrize("command", [["say", "--file"], ["narrate"], ["say"]], ids=" ".join)
@pytest.mark.parametrize(
    "content", [None, "folder", b"", b"%PDF-1.7\n", b"RIFF\0\1WAVE", "Hi.".encode("utf-16-le"), b"\xcf\xee\xe5\xe7"]
)
def test_what_is_not_a_text_file_is_refused_and_its_name_is_not_spoken(command, content, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        os.mkdir("a.txt") if content == "folder" else Path("a.txt").write_bytes(content)
    assert main([*command, "a.txt", "-o", "out.wav"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.txt" in line and set(os.listdir()) <= {"a.txt"}
