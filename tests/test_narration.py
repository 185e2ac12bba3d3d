"""Narration, from Python and from the command line."""

import io
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch

import ttsbook
from ttsbook.cli import main
from ttsbook.engine.options import OPTIONS_BY_FAMILY
from ttsbook.models.registry import FAMILIES
from ttsbook.models.tiny import Tiny
from ttsbook.models.tiny.record import BUNDLED
from ttsbook.narration import narrator
from ttsbook.narration.narrator import loudness
from ttsbook.sampling import Redraw, Sampler
from ttsbook.testing.miniature import load_miniature
from ttsbook.transformer import AttentionRecorder

STORY = "Mind the step. Mind the step.\n\n<|speaker:1|>It cost $4, she said.\n\n* * *\n\nThe end."


@pytest.fixture
def read(tts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def narrate(text=STORY, output="a.wav", model=tts, **options):
        return ttsbook.narrate(io.StringIO(text), output, model=model, progress=False, **options)

    return narrate


def clips(narration, path="a.wav"):
    audio, rate = soundfile.read(path)
    return [audio[round(each.start * rate) : round(each.end * rate)] for each in narration.sentences]


def equal_clips(first, second):
    return [np.array_equal(one, other) for one, other in zip(first, second, strict=True)]


def all_words(narration):
    words = []
    for sentence in narration.sentences:
        words += sentence.words
    return words


def test_each_sentence_is_there_once_with_its_pause_at_one_loudness(read):
    narration = read(subtitles="a.vtt")
    assert [each.text for each in narration.sentences] == ["Mind the step."] * 2 + ["It cost $4, she said.", "The end."]
    assert [round(b.start - a.end, 2) for a, b in pairwise(narration.sentences)] == [0.4, 0.9, 1.8]

    parts = clips(narration)
    decibels = [20 * np.log10(loudness(part, 22050)) for part in parts]
    assert max(decibels) - min(decibels) < 1
    assert not np.array_equal(parts[0], parts[1])
    assert sum(np.count_nonzero(part) for part in parts) == np.count_nonzero(soundfile.read("a.wav")[0])

    found = re.findall(r"00:00:(\S+) --> 00:00:(\S+)\n(.*)", Path("a.vtt").read_text())
    cues = [(float(start), float(end), text) for start, end, text in found]
    assert cues == [(round(each.start, 3), round(each.end, 3), each.text) for each in narration.sentences]


def test_word_times_are_of_the_written_words(read):
    narration = read(subtitles="a.srt", word_times=True, pronounce={"step": "very steep step"})
    words = all_words(narration)
    written = [word for _, _, word in words]
    assert written == re.findall(r"--> .*\n(.*)", Path("a.srt").read_text())
    assert " ".join(written) == " ".join(each.text for each in narration.sentences)
    for (start, end, _), (next_start, _, _) in pairwise(words):
        assert start < end <= next_start

    start, end, _ = words[2]  # spoken as three words
    assert end - start > 0.7


def test_only_what_changed_is_made_again(read):
    first = clips(read())
    edited = read("A new start. " + STORY)
    assert edited.made == 1
    assert all(equal_clips(clips(edited)[1:], first))
    assert read(pronounce={"end": "finish"}).made == 1
    assert read(voices=["ljspeech", "ljspeech"]).made == 2
    assert read(voice="LJSpeech", output="a.mp3", model="tiny").made == 0
    assert read(seed=1).made == 4
    assert read(temperature=0.5).made == 4


def test_a_retake_changes_one_sentence_lasts_and_can_be_asked_for_again(read):
    first = clips(read())
    second = clips(read(retake=2))
    kept = clips(read())
    third = clips(read(retake=[2]))
    assert equal_clips(first, second) == [True, False, True, True]
    assert all(equal_clips(second, kept))
    assert equal_clips(kept, third) == [True, False, True, True]


def test_a_retake_that_was_killed_is_not_taken_twice(read):
    read(output="b.wav")
    read(output="b.wav", retake=1)

    read()
    killed_while_joining = mock.patch("ttsbook.narration.narrate.write_blocks", side_effect=KeyboardInterrupt)
    with killed_while_joining, pytest.raises(KeyboardInterrupt):
        read(retake=1)
    assert read(retake=1).made == 0
    assert Path("a.wav").read_bytes() == Path("b.wav").read_bytes()


def test_a_lost_or_cut_take_is_made_again(read):
    read()
    lost, cut, *_ = sorted(Path("a.narration/takes").iterdir())
    lost.unlink()
    os.truncate(cut, 100)
    assert read().made == 2


def test_sentences_are_batched_and_a_cut_one_is_listed(read):
    with mock.patch.object(narrator, "run_rows", wraps=narrator.run_rows) as run_rows:
        narration = read(max_frames=4)
    assert len(narration.doubtful) == 4
    assert [len(call.args[0]) for call in run_rows.call_args_list] == [4, 4, 4]


def test_reuse_and_retakes_are_logged_and_nothing_is_printed(read, caplog, capsys):
    read("Yes. No.")
    with caplog.at_level(logging.INFO, "ttsbook.narration"):
        read("Yes. No. Maybe.", retake=1)
        read("Yes.", max_frames=2)
    assert "1 takes reused, 1 missing, 1 to retake" in caplog.text
    assert "doubtful takes to make again: 1" in caplog.text
    assert capsys.readouterr() == ("", "")


def test_a_mixture_of_voices_is_part_of_the_key(read):
    text = "Yes. <|speaker:1|>No."
    mixture = {"ljspeech": 0.3, "john": 0.7}
    plain = clips(read(text))
    assert equal_clips(clips(read(text, voice=mixture)), plain) == [False, True]
    assert read(text, voice={"John": 0.7, 0: 0.3}).made == 0
    assert read(text, voice={"ljspeech": 0.7, "john": 0.3}).made == 1
    assert read(text, voices=["ljspeech", mixture]).made == 1


@pytest.mark.parametrize("name", ["sampler", "code_sampler"])
def test_a_sampler_is_part_of_the_key(read, name):
    def made(**fields):
        return read("Yes.", **{name: Sampler(**fields)}).made

    read("Yes.")
    assert made(min_p=0.1) == 1
    assert made(min_p=0.1) == 0
    assert made(min_p=0.2) == 1
    assert made(min_p=0.2, redraw=Redraw()) == 1
    assert made(min_p=0.2, redraw=Redraw(window=3)) == 1


@pytest.mark.parametrize(
    ("name", "behaviour"), [("logits_processor", lambda logits, step: logits), ("attention", lambda cache: None)]
)
def test_takes_made_with_a_function_are_not_reused_and_spare_the_stored_ones(read, caplog, name, behaviour):
    stored = clips(read("Yes. No."))
    log = Path("a.narration/takes.jsonl").read_bytes()

    for text, count in [("Yes. No.", 2), ("Yes. No.", 2), ("Yes.", 1)]:
        function = mock.Mock(side_effect=behaviour)
        narration = read(text, **{name: function})
        assert function.called
        assert narration.made == count
        assert len(os.listdir(narration.folder / "takes")) == count
    assert f"{name}= cannot be recognised" in caplog.text

    assert Path("a.narration/takes.jsonl").read_bytes() == log
    again = read("Yes. No.")
    assert again.made == 0
    assert all(equal_clips(clips(again), stored))


def test_a_function_changes_the_sound_but_not_the_seeds(read):
    (plain,) = clips(read("Yes."))
    (unchanged,) = clips(read("Yes.", logits_processor=lambda logits, step: logits))
    (flattened,) = clips(read("Yes.", logits_processor=lambda logits, step: logits / 4))
    np.testing.assert_allclose(unchanged, plain, atol=1e-3)
    assert not np.array_equal(flattened, plain)


def test_a_model_from_outside_is_known_by_its_config_and_weights(read):
    class Outsider(Tiny):
        @classmethod
        def load(cls, checkpoint, device, dtype, int8):
            return cls(BUNDLED, device, torch.float32)

    for name in ("one", "two"):
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps({"model_type": "outsider", "name": name}))

    with mock.patch.dict(FAMILIES), mock.patch.dict(OPTIONS_BY_FAMILY):
        ttsbook.models.register(ttsbook.models.Family(name="Outsider", model_type="outsider", model=Outsider))
        assert read("Yes.", model="one").made == 1
        assert read("Yes.", model=ttsbook.load("one")).made == 0
        assert read("Yes.", model="two").made == 1

    built_by_hand = Outsider(BUNDLED, torch.device("cpu"), torch.float32)
    assert read("Yes.", model=built_by_hand).made == 1
    assert read("Yes.", model=built_by_hand).made == 0
    next(built_by_hand.network.slow.parameters()).data.mul_(1.01)
    assert read("Yes.", model=built_by_hand).made == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("* * *", {}, "empty"),
        ("<|speaker:2|>Who?", {}, "no speaker 2"),
        (STORY, {"voice": "jon"}, "john"),
        (STORY, {"voices": "john"}, "list"),
        (STORY, {"voices": {"john": 1}}, "list"),
        (STORY, {"voice": {"john": "all"}}, "weight"),
        (STORY, {"sampler": "greedy"}, "Sampler"),
        (STORY, {"attention": lambda cache: None, "retake": 1}, "none to retake"),
        (STORY, {"retake": 5}, "from 1 to 4"),
        (STORY, {"temprature": 1}, "temperature"),
        (STORY, {"subtitles": "a.txt"}, ".srt"),
        (STORY, {"word_times": True}, "subtitle"),
        (STORY, {"pronounce": {"step": ""}}, "respelling"),
        (STORY, {"output": "no/a.wav"}, "no/a.wav"),
        ("Поезд уходит.", {}, "English"),
    ],
)
def test_mistakes_are_refused_before_any_speech(read, text, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        read(text, **options)
    assert not list(Path().rglob("*.flac"))
    assert not Path("a.wav").exists()


def test_other_folders_are_left_alone(read):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    with pytest.raises(ValueError, match="not a narration folder"):
        read(folder="mine")
    assert os.listdir("mine") == ["notes.txt"]
    Path("mine/narration.json").write_text(json.dumps({"format": "ttsbook narration", "format_version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        read(folder="mine")


def test_a_folder_of_format_1_still_opens(read):
    shutil.copytree(Path(__file__).parent / "stored" / "format-1.narration", "a.narration")
    narration = read("Yes. <|speaker:1|>No.")
    assert narration.made == 0
    assert [word for _, _, word in all_words(narration)] == ["Yes.", "No."]


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"voice": 1, "seed": 3}, "a07592af34e300ec38f5"),
        ({"temperature": 0.5, "top_k": 5, "top_p": np.float32(0.9), "normalize": True}, "52f72d8413c3b0a8219a"),
        ({"attention": "sliding_window", "window": 40, "chunk_frames": None}, "37970c72d0d881b313f9"),
        ({"recorder": AttentionRecorder()}, "7be1de319dc0b9e10ce1"),
    ],
)
def test_the_keys_of_format_1_do_not_change(read, options, key):
    read("Yes.", **options)
    assert os.listdir("a.narration/takes") == [f"{key}-0.flac"]


@pytest.mark.parametrize("name", ["qwen3", "fish", "voxcpm", "cosyvoice", "minicpmo"])
def test_every_family_narrates_in_cloned_voices(read, tts, name, request):
    if name in ("cosyvoice", "minicpmo"):
        request.getfixturevalue("torchaudio")
    voices = [ttsbook.Voice(tts.say("It is me.", voice, seed=0), "It is me.") for voice in tts.voices]
    voices[1].save("b.voice")
    options = {"model": load_miniature(name), "max_frames": 4, "subtitles": "a.srt"}
    narration = read("One. <|speaker:1|>Two.", voices=voices, **options)
    assert narration.made == 2
    assert all(len(clip) for clip in clips(narration))
    assert narration.sentences[0].words is None
    assert read("One. <|speaker:1|>Two.", voices=[voices[0], "b.voice"], **options).made == 0
    assert read("One. <|speaker:1|>Two.", voices=voices[:1] * 2, **options).made == 1


def test_a_clip_given_as_a_mapping_is_not_taken_for_a_mixture(read, tts):
    speech = tts.say("It is me.", seed=0)
    options = {"model": load_miniature("qwen3"), "max_frames": 4}
    assert read("One.", voice=(speech.audio, speech.sample_rate), **options).made == 1
    assert read("One.", voice={"array": speech.audio, "sampling_rate": speech.sample_rate}, **options).made == 0


@pytest.mark.slow
def test_killed_again_and_again_it_ends_with_the_same_file(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(f"There were {number} sheep." for number in range(50)))
    command = [sys.executable, "-m", "ttsbook", "narrate", "a.txt", "-o"]
    log = tmp_path / "b.narration/takes.jsonl"
    subprocess.run([*command, "a.mp3"], cwd=tmp_path, check=True)
    moments = [
        lambda: len(list(tmp_path.glob("b.narration/takes/*.flac"))) > 3,
        lambda: log.read_text().count("\n") >= 2,
        lambda: any(tmp_path.glob(".*.part")),
    ]
    for reached in moments:
        process = subprocess.Popen([*command, "b.mp3"], cwd=tmp_path)
        while not reached():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        process.wait()
    subprocess.run([*command, "b.mp3"], cwd=tmp_path, check=True)
    assert (tmp_path / "a.mp3").read_bytes() == (tmp_path / "b.mp3").read_bytes()
    assert not any(tmp_path.glob(".*.part"))


@pytest.mark.slow
def test_whisper_lists_what_it_still_doubts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("The children are playing in the garden. Xqzt vrplk.")
    assert main(["narrate", "a.txt", "-o", "a.ogg", "--check", "--voice", "john"]) == 0
    printed = capsys.readouterr()
    assert re.findall(r"in doubt: (\d)", printed.out) == ["2"]
    assert "narrating" in printed.err
    assert len(os.listdir("a.narration/takes")) == 4
