"""What a listener meets in a long text: its pauses, its voice, and the guards."""

import math

import numpy as np
import pytest
import torch

import ttsbook
from ttsbook.audio.pitch import median_pitch
from ttsbook.sampling import Sampler
from ttsbook.testing.miniature import load_miniature

pytestmark = pytest.mark.filterwarnings("ignore:this model has no voice", "ignore:Fish Speech is under")
SENTENCE = "The rain went on and on, and the river rose with it all through the night. "


@pytest.fixture(scope="module")
def mini():
    return ttsbook.load("mini")


def pauses(chunks):
    return [round(chunk.pause, 2) for chunk in chunks if chunk.pause]


def ending_after(frames, end_token):
    def processor(logits, step):
        if step.codebook in (None, 0):
            logits = logits.clone()
            logits[end_token] = 1e4 if step.frame >= frames else -math.inf
        return logits

    return processor


@pytest.mark.filterwarnings("ignore:the speech was cut short")
@pytest.mark.parametrize("name", ["qwen3", "fish", "cosyvoice", "voxcpm", "voxcpm2", "minicpmo"])
def test_pieces_are_parted_by_a_pause_that_a_tag_replaces(name):
    tts = load_miniature(name)
    settings = {"seed": 0, "max_frames": 4, "text_wait": math.inf}
    assert pauses(tts.stream(SENTENCE * 7, **settings)) == [0.35]
    assert pauses(tts.stream("One. <|pause:0.1|> Two.", **settings)) == [0.1]
    if name != "cosyvoice":  # it reads arriving text a word at a time
        assert pauses(tts.stream(iter(["One. Two.\n\nThree."]), speed=2, **settings)) == [0.17, 0.42]
    if name != "fish":  # its pieces are its publisher's
        assert pauses(tts.stream(f"{SENTENCE * 3}\n\n{SENTENCE * 3}", **settings)) == [0.85]


def test_minis_gaps_are_a_readers(mini):
    words = mini.say("It rained. We waited.\n\nThen we left.", seed=0).words
    sentence_gap, paragraph_gap = (words[n + 1].start - words[n].end for n in (1, 3))
    assert 0.3 < sentence_gap < 0.75 and 0.8 < paragraph_gap < 1.3


def test_minis_voice_holds_from_piece_to_piece(mini):
    text = "The boat left at dawn. Nobody came to wave. The sea was flat and grey. We ate our bread in silence."
    clips = {}
    for chunk in mini.stream(text, "alto", seed=0):
        clips.setdefault(chunk.text, []).append(chunk.audio)
    pitches = [median_pitch(np.concatenate(parts), mini.sample_rate) for parts in clips.values()]
    assert len(pitches) == 4 and 12 * math.log2(max(pitches) / min(pitches)) < 4


def speakers_used(tts, monkeypatch, frames, **settings):
    """For each piece: its speaker embedding, and the frames of its clip."""
    from ttsbook.models.qwen3 import model

    used, lay_out = [], model.lay_out

    def noting(config, opening, words, language, embedding, codes, side_by_side):
        used.append((embedding, 0 if codes is None else codes.shape[1]))
        return lay_out(config, opening, words, language, embedding, codes, side_by_side)

    monkeypatch.setattr(model, "lay_out", noting)
    text = iter(["Sure! One. Two. Three."])
    tts.say(text, seed=0, logits_processor=ending_after(frames, tts.network.end_token), **settings)
    return used


def test_qwen_base_clones_its_first_three_seconds(monkeypatch):
    used = speakers_used(load_miniature("qwen3"), monkeypatch, frames=20)
    assert [frames for _, frames in used] == [0, 20, 40, 40]
    assert used[0][0] is None and used[2][0] is used[3][0] is not None


def test_an_instruction_keeps_qwens_speaker_and_a_described_voice_warns(monkeypatch):
    used = speakers_used(load_miniature("qwen3-custom"), monkeypatch, frames=3, instruct="Sadly.")
    assert [speaker for speaker, _ in used] == [60] * 4
    designed = load_miniature("qwen3-design")
    with pytest.warns(UserWarning, match="may change from piece to piece") as caught:
        speakers_used(designed, monkeypatch, frames=3, instruct="Sadly.")
    assert len(caught) == 1


@pytest.mark.parametrize(("name", "min_len"), [("voxcpm", 18), ("voxcpm2", 8)])
def test_voxcpms_voice_grows_to_three_seconds(name, min_len):
    tts, lengths = load_miniature(name), []
    tts.network.patch_in.register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].numel() // 8))
    tts.say(iter(["Of course! " * 4]), seed=0, steps=2, min_len=min_len)
    assert [frames for frames in lengths if frames > 4][:: 2 if name == "voxcpm2" else 1] == [40, 80, 80]


def test_voxcpm_retries_in_say_unless_told_not_to():
    tts, prompts = load_miniature("voxcpm"), []
    tts.network.words.register_forward_hook(lambda _, inputs, __: prompts.append(len(inputs[0]) > 0))
    for retry, attempts in [(None, 3), (False, 1)]:
        prompts.clear()
        tts.say("Hi", seed=0, steps=2, min_len=12, retry_badcase=retry)
        assert sum(prompts) == attempts


def holding(token):
    return lambda logits, step: logits + 1e4 * (torch.arange(len(logits)) == token) * (step.codebook in (None, 0))


def test_staged_failures_of_mini_are_cut_and_named(mini):
    speech = mini.say("Ah, all awe.", seed=0)
    levels = speech.audio.reshape(speech.codes.shape[1], -1).std(axis=1)
    babble = torch.Generator().manual_seed(0)

    def never_ending(logits, step):
        loud_tokens = speech.codes[0, levels > np.median(levels)]
        return holding(loud_tokens[torch.randint(len(loud_tokens), (), generator=babble)])(logits, step)

    stages = {"loop": holding(speech.codes[0, levels.argmax()]), "budget": never_ending}
    for cause, processor in stages.items():
        with pytest.warns(UserWarning, match="cut short"):
            assert mini.say("Ah, all awe.", seed=0, logits_processor=processor, sampler=Sampler()).cut_by == cause


def test_real_failures_of_mini_are_cut_and_named(mini):
    for text, temperature, cause in [("Yes, yes, yes, yes.", 0, "silence"), ("Go on.", 4, "budget")]:
        with pytest.warns(UserWarning, match="cut short"):
            assert mini.say(text, seed=0, temperature=temperature).cut_by == cause


def test_a_retry_mends_a_real_failure(mini):
    settings = {"text": "Yes, yes, yes, yes.", "sampler": Sampler(temperature=0.3), "seed": 0}
    with pytest.warns(UserWarning, match="cut short"):
        failed = mini.say(**settings)
    mended = mini.say(**settings, retries=3)
    assert mended.stop_reason == "end" and len(mended.audio) < len(failed.audio)
    assert np.abs(mini.decode(mended.codes).audio - mended.audio).max() < 1e-3
    with pytest.raises(ValueError, match="cannot take back"):
        mini.stream(**settings, retries=1)
