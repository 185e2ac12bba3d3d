"""Fine-tuning: its clips, its resuming, and that it trains on what decoding will ask."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

import ttsbook
from ttsbook.cli import main
from ttsbook.loading.hub import Checkpoint
from ttsbook.testing.miniature import write_miniature
from ttsbook.train import loop
from ttsbook.train.clips import _listed, find_clips
from ttsbook.train.tune_mini import MiniTuner
from ttsbook.train.tune_qwen3 import Qwen3Tuner, dual_ar_losses

LINES = [
    "A heron stood in the shallows.",
    "Nobody had wound the clock.",
    "She called it “a fine mess”.",
    "The café shuts at six.",
    "Two letters came this morning.",
]
QUICK = {"check": False, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short")


@pytest.fixture(scope="module")
def original(tts, tmp_path_factory):
    """A voice that mini has not met: tiny's two, mixed."""
    folder = tmp_path_factory.mktemp("clips")
    for number, speech in enumerate(tts.say_batch(LINES, voice={"ljspeech": 1, "john": 1}, seed=0)):
        speech.save(folder / f"{number}.wav")
        (folder / f"{number}.txt").write_text(LINES[number] + "\n", encoding="utf-8")
    return folder


@pytest.fixture
def clips(original, tmp_path):
    return shutil.copytree(original, tmp_path / "clips")


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    return write_miniature("qwen3", tmp_path_factory.mktemp("qwen3"))


# Clips


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_both_layouts_give_the_same_clips_however_they_were_saved(clips, encoding):
    for number, line in enumerate(LINES):
        (clips / f"{number}.txt").write_bytes(f" {line}\r\n\r\n".encode(encoding))
    (clips / "._0.wav").write_bytes(b"what macOS leaves behind")
    assert [clip.text for clip in find_clips(clips)] == LINES

    (clips / "wavs").mkdir()
    rows = []
    for number, line in enumerate(LINES):
        (clips / f"{number}.wav").rename(clips / "wavs" / f"{number}.WAV")
        rows.append(f'{number}|"Not this one|{line}' if number % 2 else f"{number}.WAV|{line}|")
    (clips / "metadata.csv").write_bytes(("\r\n".join(rows) + "\r\n\r\n").encode(encoding))
    assert [clip.text for clip in find_clips(clips)] == LINES


def test_every_bad_clip_is_named_before_anything_is_written(clips, tmp_path):
    (clips / "0.wav").write_bytes(b"not a sound")
    soundfile.write(clips / "1.wav", np.zeros(20000), 22050)
    (clips / "2.txt").write_text(" ".join(LINES * 5), encoding="utf-8")
    samples, rate = soundfile.read(clips / "3.wav")
    soundfile.write(clips / "3.wav", np.tile(samples, 12), rate)

    with pytest.raises(ValueError, match="nothing was trained") as raised:
        ttsbook.finetune(clips, tmp_path / "out", **QUICK)
    faults = str(raised.value).splitlines()[1:]
    assert [fault.split(":")[0].strip() for fault in faults] == ["0.wav", "1.wav", "2.wav", "3.wav"]
    assert "silent" in faults[1] and "does not match" in faults[2] and "too long" in faults[3]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "saved",
    [
        '0|"Go," I said.\n1|Yes.',
        '"0|""Go,"" I said.",,\n1|Yes.,,',
        '"0"|"""Go,"" I said."\n"1"|"Yes."',
        'file_name,Text,notes\n0.wav,"""Go,"" I said.",fine\n1.wav,Yes.,loud',
        '0;"""Go,"" I said."\n1;Yes.',
        '0\t"""Go,"" I said."\n1\tYes.',
    ],
)
def test_metadata_is_read_however_a_spreadsheet_saved_it(saved, tmp_path):
    for name in ("0.wav", "1.wav"):
        (tmp_path / name).touch()
    (tmp_path / "metadata.csv").write_text(saved)
    faults = []
    assert [clip.text for clip in _listed(tmp_path, faults)] == ['"Go," I said.', "Yes."] and not faults


def test_a_line_of_metadata_with_no_recording_is_named(clips):
    (clips / "metadata.csv").write_text("0|One.\n../secret|Two.\n2,Three.\n")
    with pytest.raises(ValueError, match=r"(?s)line 2: there is no recording.*line 3: it should read"):
        find_clips(clips)


def test_what_cannot_be_tuned_is_refused(clips, tmp_path):
    with pytest.raises(ValueError, match="mini and the Base checkpoints"):
        ttsbook.finetune(clips, tmp_path / "out", "tiny")
    (tmp_path / "custom").mkdir()
    with pytest.raises(ValueError, match="needs a Base checkpoint"):
        ttsbook.finetune(clips, tmp_path / "out", write_miniature("qwen3-custom", tmp_path / "custom"))
    with pytest.raises(FileNotFoundError, match="not a folder of clips"):
        ttsbook.finetune(tmp_path / "nowhere", tmp_path / "out")
    with pytest.raises(ValueError, match="at least 3"):
        ttsbook.finetune(tmp_path / "custom", tmp_path / "out")
    with pytest.raises(ValueError, match="steps"):
        ttsbook.finetune(clips, tmp_path / "out", steps=0)


def test_a_folder_with_other_things_in_it_is_left_alone(clips):
    before = sorted(clips.iterdir())
    with pytest.raises(FileExistsError, match="choose a new folder"):
        ttsbook.finetune(clips, clips, **QUICK)
    assert sorted(clips.iterdir()) == before


@pytest.mark.slow
def test_whisper_writes_a_missing_transcript_and_finds_a_swapped_one(clips, tmp_path):
    (clips / "4.txt").unlink()
    ttsbook.finetune(clips, tmp_path / "out", steps=1, progress=False)
    transcripts = json.loads((tmp_path / "out" / "finetune.json").read_text())["transcripts"]
    assert transcripts[:4] == LINES[:4]
    assert "letters came this morning" in transcripts[4].lower()

    (clips / "0.txt").write_text(LINES[1])
    with pytest.raises(ValueError, match=r"0\.wav: its transcript does not match") as raised:
        ttsbook.finetune(clips, tmp_path / "other", steps=1, progress=False)
    assert len(str(raised.value).splitlines()) == 2


# mini


def test_the_command_writes_a_model_that_speaks_in_its_new_voice(clips, tmp_path, capsys):
    output = tmp_path / "my voice"
    command = ["finetune", str(clips), "-o", str(output), "--steps", "4", "--learning-rate", "1e-4", "--no-check"]
    assert main(command) == 0
    assert "held-out loss" in capsys.readouterr().err
    record = json.loads((output / "finetune.json").read_text())
    assert record["format_version"] == 1
    assert record["result"]["loss_after"] < record["result"]["loss_before"]

    tuned = ttsbook.load(output)
    assert tuned.voices == ["my-voice"]
    speech = tuned.say("Something that it was never taught.", seed=0)
    assert speech.stop_reason == "end"
    assert tuned.decode_with_flow(speech, steps=1, seed=0).codes.shape == speech.codes.shape

    # A finished run is not done again, and other clips do not overwrite it.
    written = (output / "network.safetensors").stat().st_mtime_ns
    assert main(command) == 0
    (clips / "0.txt").write_text("A heron stood in the water.")
    assert main(command) == 2
    assert "differs in its clips" in capsys.readouterr().err
    assert (output / "network.safetensors").stat().st_mtime_ns == written


def test_an_interrupted_run_ends_as_an_unbroken_one(clips, tmp_path, monkeypatch):
    unbroken = ttsbook.finetune(clips, tmp_path / "unbroken", steps=3, **QUICK)

    steps_taken = []
    real_step = MiniTuner.step

    def step(tuner, rng):
        steps_taken.append(rng.initial_seed())
        if steps_taken == [0, 1, 2]:
            raise KeyboardInterrupt
        return real_step(tuner, rng)

    monkeypatch.setattr(MiniTuner, "step", step)
    monkeypatch.setattr("ttsbook.train.finetune._SAVE_EVERY_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        ttsbook.finetune(clips, tmp_path / "broken", steps=3, **QUICK)
    assert len(loop.read_log(tmp_path / "broken" / "finetune.pt")) == 2

    resumed = ttsbook.finetune(clips, tmp_path / "broken", steps=3, **QUICK)
    assert steps_taken == [0, 1, 2, 2]
    assert resumed.loss_after == unbroken.loss_after
    assert (resumed.folder / "network.safetensors").read_bytes() == (
        unbroken.folder / "network.safetensors"
    ).read_bytes()
    assert ttsbook.load(resumed).name == os.fspath(resumed)


# Qwen3-TTS


@pytest.fixture(scope="module")
def tuned_qwen3(original, qwen3, tmp_path_factory):
    """A tuner that has learned something, and the folder that it saved."""
    tuner = Qwen3Tuner(Checkpoint(qwen3), torch.device("cpu"))
    learner = tuner.prepare(find_clips(original), learning_rate=1e-2)
    for index in range(4):
        learner.learn(next(tuner.step(torch.Generator().manual_seed(index)))["loss"], 1)
    folder = tmp_path_factory.mktemp("tuned")
    tuner.save(folder, "Me")
    return tuner, folder


def test_the_loss_is_the_one_that_decoding_gives(tuned_qwen3):
    """Shifted labels in either transformer, or a state that has read its own frame, would each break this."""
    tuner, _ = tuned_qwen3
    model = tuner._model
    end = model.network.end_token
    seen = {None: [], **{codebook: [] for codebook in range(1, 16)}}

    def five_frames(logits, step):
        seen[step.codebook].append(logits.log_softmax(0))
        if step.codebook is None:
            logits[end] = 1e4 if step.frame == 5 else -1e4
        return logits

    codes = model.say(LINES[0], seed=0, logits_processor=five_frames).codes
    semantic = -torch.stack([seen[None][frame][token] for frame, token in enumerate([*codes[0], end])]).mean()
    acoustic = [seen[row][frame][codes[row, frame]] for row in range(1, 16) for frame in range(5)]

    losses = dual_ar_losses(tuner.forced(LINES[0], codes), end)
    assert losses["loss"].requires_grad
    torch.testing.assert_close(losses["semantic"].detach(), semantic, atol=1e-5, rtol=0)
    torch.testing.assert_close(losses["codes"].detach(), -torch.stack(acoustic).mean(), atol=1e-5, rtol=0)


@torch.no_grad()
def test_each_code_is_predicted_from_what_comes_before_it_and_from_nothing_else(tuned_qwen3):
    tuner, _ = tuned_qwen3
    codes = torch.randint(32, (16, 4), generator=torch.Generator().manual_seed(0))

    def scores_in_order(codes):
        return tuner.forced(LINES[0], codes).all_codebooks.T.flatten()

    for row, frame in [(0, 2), (7, 2), (15, 2)]:
        changed = codes.clone()
        changed[row, frame] = (codes[row, frame] + 1) % 32
        differs = (scores_in_order(changed) - scores_in_order(codes)).abs() > 1e-6
        place = 16 * frame + row
        assert not differs[:place].any()  # no leak
        assert differs[place] and differs[place + 1]  # it is scored itself, and the very next draw reads it


def test_the_merged_folder_is_a_published_one_that_computes_what_was_learned(tuned_qwen3, qwen3, original):
    tuner, folder = tuned_qwen3
    before = load_file(qwen3 / "model.safetensors")
    after = load_file(folder / "model.safetensors")
    assert set(after) == {name for name in before if not name.startswith("speaker_encoder.")}
    assert all((after[name].shape, after[name].dtype) == (before[name].shape, before[name].dtype) for name in after)
    changed = {name.split(".")[-2] for name in after if not torch.equal(after[name], before[name])}
    assert changed == {"codec_embedding", *(f"{part}_proj" for part in ("q", "k", "v", "o", "gate", "up", "down"))}

    merged = ttsbook.load(folder, dtype="float32")
    assert merged.voices == ["me"]
    assert merged.say("Hello.", seed=0, max_frames=3).codes.shape[0] == 16

    # What is left between them is the rounding of the stored weights.
    clip = find_clips(original)[0]
    codes = tuner._codes(clip)
    untrained = Qwen3Tuner(Checkpoint(qwen3), torch.device("cpu"))
    untrained.prepare(find_clips(original), learning_rate=1e-2)
    learned = (tuner.score(clip) - untrained.score(clip)).abs().mean()
    assert (merged.score(clip.text, codes) - tuner.score(clip)).abs().mean() < learned / 20


def test_lora_lowers_the_held_out_loss(clips, qwen3, tmp_path):
    result = ttsbook.finetune(clips, tmp_path / "out", qwen3, steps=8, learning_rate=1e-2, **QUICK)
    assert result.loss_after < result.loss_before
    assert ttsbook.load(result.folder).voices == ["out"]
