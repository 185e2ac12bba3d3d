"""No input is destroyed, no stale take is reused, and no wrong sound passes in silence."""

import io
import json
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ttsbook
from ttsbook import Voice
from ttsbook.cli import main
from ttsbook.models.tiny.record import BUNDLED
from ttsbook.narration import narrate as narrating
from ttsbook.pipeline import Pipeline
from ttsbook.testing.miniature import load_miniature, write_miniature

pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:Fish Speech is under")
SAID = "This is my own voice."


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def mini():
    return ttsbook.load("mini")


def narrate(text, model, **settings):
    return ttsbook.narrate(io.StringIO(text), "a.wav", model=model, progress=False, **settings)


def take_files():
    return [
        Path("a.narration", row.split("\t")[2])
        for row in Path("a.narration/sentences.tsv").read_text().splitlines()[1:]
    ]


def change_tensors(path, change):
    with safe_open(path, "pt") as opened:
        metadata = opened.metadata()
    save_file({name: change(tensor.clone()) for name, tensor in load_file(path).items()}, path, metadata)


@pytest.mark.parametrize(
    "command",
    [
        "say Hi --model mini --voice me.wav --ref-text Hi -o me.wav",
        "say Hi --model mini --voice me.wav --ref-text Hi -o link.wav",
        "say --file me.wav -o hard.wav",
        "narrate in.srt -o a.wav --subtitles in.srt",
        "narrate in.txt -o a.wav --pronounce in.srt --subtitles ./in.srt",
        "narrate in.txt --model mini --voices me.wav -o me.wav",
        "endure in.txt -o in.txt",
        "perplexity in.txt -o in.txt",
        "fish --prompt-text Hi --prompt-audio me.wav --output me.wav",
        "fish --prompt-text Hi --prompt-tokens codes_0.npy --output-dir .",
    ],
)
def test_an_output_that_is_an_input_is_refused(tts, command, capsys):
    tts.say(SAID).save("me.wav")
    os.symlink("me.wav", "link.wav")
    os.link("me.wav", "hard.wav")
    np.save("codes_0.npy", np.ones((2, 3), int))
    Path("in.txt").write_text("Hi.")
    Path("in.srt").write_text("Hi = Hello")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 2
    assert "also an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_python_callers_are_protected_too(tts, mini):
    tts.say(SAID).save("me.wav")
    narrate("Hi.", tts)
    for destroy in (
        lambda: Voice("me.wav").save("me.wav"),
        lambda: ttsbook.narrate(io.StringIO("Hi."), "me.wav", model=mini, voice=Voice("me.wav", SAID)),
        lambda: ttsbook.narrate(io.StringIO("Hi."), take_files()[0], model=tts, folder="a.narration"),
    ):
        with pytest.raises(ValueError, match="also an input"):
            destroy()


def test_a_voice_is_its_samples(tts, mini):
    voice = Voice("me.wav", SAID)
    for name in tts.voices:
        tts.say(SAID, name, seed=0).save("me.wav")
        assert narrate("Go on.", mini, voice=voice).made == 1
        again = mini.say("Go on.", voice, seed=0)

    assert again.codes.equal(ttsbook.load("mini").say("Go on.", Voice("me.wav", SAID), seed=0).codes)
    os.remove("me.wav")
    assert mini.say("Go on.", voice, seed=0).codes.equal(again.codes)


def test_a_batch_encodes_a_path_once(tts, mini, monkeypatch):
    Voice(tts.say(SAID, seed=1), SAID).save("me.voice")
    calls = []
    encode = mini.encode_voice
    monkeypatch.setattr(mini, "encode_voice", lambda voice: calls.append(1) or encode(voice))
    mini.say_batch(["Go on."] * 20, "me.voice", max_frames=2)
    assert len(calls) == 1


def test_a_changed_config_or_codec_is_another_model():
    folder = write_miniature("qwen3-custom", Path("model"))

    def made():
        return narrate("Hi.", folder, max_frames=3).made

    assert [made(), made()] == [1, 0]
    config = (folder / "config.json").read_text()
    edited = json.loads(config)
    edited["talker_config"]["rope_theta"] = 17
    (folder / "config.json").write_text(json.dumps(edited))
    assert [made(), made()] == [1, 0]
    (folder / "config.json").write_text(config)
    assert made() == 0
    change_tensors(folder / "speech_tokenizer" / "model.safetensors", lambda tensor: tensor * 0.5)
    assert made() == 1


def test_a_model_whose_files_changed_after_loading_stores_nothing_for_later():
    folder = shutil.copytree(BUNDLED, Path("model"))
    loaded = ttsbook.load(folder)
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    assert narrate("Hi.", loaded).folder.name == "single-use"


def test_a_released_folder_redoes_only_the_readings_that_were_wrong(tts):
    shutil.copytree(Path(__file__).parent / "stored" / "format-1-readings.narration", "a.narration")
    before = take_files()
    narration = narrate("It cost $4 on 3 May. It holds 10⁶. Plan A works. Dr. Lee is 21.", tts)
    assert [old == new for old, new in zip(before, take_files(), strict=True)] == [True, False, False, True]
    assert narration.made == 2 and all(path.exists() for path in before)


def test_a_take_that_was_edited_by_hand_is_kept(tts):
    narrate("One thing. Another.", tts)
    path = take_files()[0]
    soundfile.write(path, np.sin(np.arange(44100) / 9)[:, None] * [0.2, 0.2], 44100)
    edited = path.read_bytes()

    narration = narrate("One thing. Another.", tts)
    assert narration.made == 0 and narration.sentences[0].end == pytest.approx(1)
    assert np.abs(soundfile.read("a.wav")[0][100:22000]).max() == pytest.approx(0.2, abs=0.01)
    assert narrate("One thing. Another.", tts, retake=1).retaken == 1
    assert path.read_bytes() == edited


@pytest.mark.parametrize(("before", "after"), [("Yes. Sure? Yes.", "Sure? Yes."), ("So. Yes. Yes.", "So. Yes.")])
def test_a_retake_stays_with_its_sentence_when_its_twin_is_deleted(tts, before, after):
    narrate(before, tts)
    narrate(before, tts, retake=3)
    retake = take_files()[2]
    for _ in range(2):
        assert narrate(after, tts).made == 0
        assert take_files()[1] == retake


def test_the_summary_says_what_happened(tts, monkeypatch, capsys):
    class Listener:
        normalise = staticmethod(str.lower)

        def transcribe(self, clips):
            return ["Go on."] * len(clips)

    monkeypatch.setattr(narrating, "_load_transcriber", lambda _: Listener())
    Path("a.txt").write_text("Go on. Stop there. Go on.")
    for flags, summary in [
        ([], "3 sentences, 3 of them new, not checked)"),
        (["--check"], "3 sentences, 0 of them new, 1 retaken, 1 in doubt)"),
    ]:
        assert main(["narrate", "a.txt", "-o", "a.wav", *flags]) == 0
        assert capsys.readouterr().err.strip().endswith(summary)


UNDER_SETTINGS = """
import sys, warnings, numpy as np, torch
from contextlib import nullcontext
odd = sys.argv[1] == "odd"
if odd:
    torch.set_default_dtype(torch.bfloat16)
    torch.set_grad_enabled(False)
import ttsbook
from ttsbook.speed.compiler import wait_for_kernels
wait_for_kernels()
warnings.simplefilter("ignore")
clip = ttsbook.Voice((np.sin(np.arange(16000) / 9) / 4, 16000), "Oh.")
sounds = {}
with torch.autocast("cpu") if odd else nullcontext():
    for name in sys.argv[2:]:
        tts = ttsbook.load(name)
        speech = tts.say("Hi there.", clip if tts.can_clone else None, seed=0, max_frames=8)
        sounds[name] = np.concatenate([speech.audio, tts.decode(speech.codes).audio])
    assert torch.is_autocast_enabled("cpu") == odd
assert torch.get_default_dtype() == (torch.bfloat16 if odd else torch.float32)
np.savez(sys.argv[1], **sounds)
"""


def test_the_default_dtype_and_autocast_change_nothing():
    names = ["tiny", "mini"]
    for name in ("qwen3", "fish", "voxcpm"):
        names.append(str(write_miniature(name, Path(f"my-{name}"))))
    for kind in ("usual", "odd"):
        subprocess.run([sys.executable, "-c", UNDER_SETTINGS, kind, *names], check=True)
    for name in names:
        assert np.array_equal(np.load("usual.npz")[name], np.load("odd.npz")[name]), name


def test_sound_that_is_not_finite_is_an_error(tts, capsys):
    shutil.copytree(BUNDLED, "model")
    change_tensors("model/vocoder.safetensors", lambda tensor: tensor * torch.nan if tensor.ndim > 1 else tensor)
    assert main(["say", "Hi.", "--model", "model", "-o", "a.wav"]) == 2
    assert "NaN" in capsys.readouterr().err and os.listdir() == ["model"]

    speech = tts.say("Hi.")
    for make in (ttsbook.load("model").decode, ttsbook.load_codec("model").decode):
        with pytest.raises(ValueError, match="not finite"):
            make(speech.codes)
    with pytest.raises(ValueError, match="NaN"):
        ttsbook.Speech(speech.audio * np.nan, 22050, speech.codes).save("a.wav")


@pytest.mark.parametrize("suffix", ["wav", "aiff", "mp3", "flac"])
def test_a_clip_that_was_cut_short_is_read_with_a_warning(suffix):
    if suffix == "flac" and shutil.which("ffmpeg") is None:
        pytest.skip("needs ffmpeg")
    path = Path(f"me.{suffix}")
    soundfile.write(path, np.random.default_rng(0).uniform(-0.3, 0.3, 64000), 16000)
    with warnings.catch_warnings(action="error"):
        Voice(path).clip(16000)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.warns(UserWarning, match="transcript of it may not fit"):
        assert len(Voice(path, clean=False).clip(16000)) < 40000


@pytest.mark.slow
def test_a_pipeline_does_all_that_its_model_does(mini, batch_sizes):
    with Pipeline("mini") as pipeline:
        narrate("Mind the step.", pipeline, subtitles="a.srt", word_times=True)
        assert Path("a.srt").read_text().split("\n")[2::4] == ["Mind", "the", "step."]
        assert narrate("Mind the step.", mini).made == 0
        assert pipeline.device == mini.device

        batch_sizes.clear()
        together = pipeline.say_batch(["Go on."] * 3, seed=0)
        assert max(batch_sizes) == 3 and together[1].codes.equal(mini.say("Go on.", seed=1).codes)

        ours, theirs = (model.say("Yes, yes, yes, yes.", temperature=0) for model in (pipeline, mini))
        assert ours.cut_by == theirs.cut_by == "silence" and ours.codes.equal(theirs.codes)


@pytest.mark.slow
def test_a_pipeline_decodes_in_a_voice(tts, torchaudio):
    folder = write_miniature("cosyvoice", Path("model"))
    voice = Voice(tts.say(SAID, seed=0), SAID)
    tokens = torch.arange(12)[None]
    with Pipeline(folder) as pipeline:
        ours = pipeline.decode(tokens, voice=voice).audio
    theirs = ttsbook.load(folder).decode(tokens, voice=voice).audio
    assert np.linalg.norm(ours - theirs) <= 1e-2 * np.linalg.norm(theirs)


def test_loading_on_two_threads_leaves_the_global_generator_alone():
    torch.manual_seed(7)
    expected = torch.rand(200)
    torch.manual_seed(7)
    drawn = []
    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(ttsbook.load, name) for name in ("tiny", "tiny", "mini", "mini")]
        for load in loads:
            drawn += [torch.rand(1) for _ in range(10)]
            load.result()
    assert torch.equal(torch.cat(drawn), expected[:40]) and torch.initial_seed() == 7


@pytest.mark.slow
def test_transcribing_leaves_transformers_and_the_generator_alone(tts):
    from transformers import logging

    clip = tts.say(SAID, seed=0)
    verbosity, state = logging.get_verbosity(), torch.get_rng_state()
    assert "voice" in Voice.transcribe(clip).text
    assert logging.get_verbosity() == verbosity != logging.ERROR and torch.get_rng_state().equal(state)


def test_a_ratio_that_would_cut_every_piece_is_refused():
    model = load_miniature("cosyvoice")
    with pytest.raises(ValueError, match="min_ratio must be at most max_ratio"):
        model.stream("Hi.", max_ratio=1.5)
