"""What CosyVoice 2, VoxCPM and MiniCPM-o promise, on miniatures."""

import json
import sys
import warnings

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from transformers import Qwen3Config, Qwen3ForCausalLM

import ttsbook
from ttsbook.cli import main
from ttsbook.engine.options import ATTENTION_MODES
from ttsbook.models.voxcpm.patches import PatchGeneration
from ttsbook.sampling import Sampler
from ttsbook.streaming.speech_tokens import SpeechTokenStream
from ttsbook.testing.miniature import load_miniature, write_miniature

NAMES = ["cosyvoice", "voxcpm", "voxcpm-1.5", "minicpmo"]
pytestmark = pytest.mark.filterwarnings("ignore:this model has no voice")


@pytest.fixture(scope="module")
def models():
    return {name: load_miniature(name) for name in NAMES}


@pytest.fixture(scope="module")
def clip(tts):
    return tts.say("This is my voice.", seed=0)


@pytest.fixture
def me(clip, request):
    if "voxcpm" not in request.node.name:
        request.getfixturevalue("torchaudio")
    return ttsbook.Voice(clip, "This is my voice. ")


def joined(chunks):
    chunks = list(chunks)
    assert [chunk.is_final for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    return torch.cat([chunk.codes for chunk in chunks], dim=1), np.concatenate([chunk.audio for chunk in chunks])


@pytest.mark.parametrize("name", NAMES)
def test_one_seed_gives_the_same_codes_in_any_chunks(models, name, me):
    model, text, before = models[name], "<|speaker:1|>Hello there, again. <|speaker:0|>Goodbye.", torch.get_rng_state()
    cast = [me, ttsbook.Voice(me.audio, "Another. ")]
    speech = model.say(text, cast, seed=3, steps=3)
    for size in (None, 1, 30):
        codes, audio = joined(model.stream(text, cast, seed=3, steps=3, chunk_frames=size))
        assert torch.equal(codes, speech.codes) and audio.shape == speech.audio.shape and audio.dtype == np.float32
        assert "voxcpm" not in name or np.abs(audio - speech.audio).max() < 1e-4
    assert not torch.equal(model.say(text, cast, seed=4, steps=3).codes[:, :4], speech.codes[:, :4])
    assert torch.equal(torch.get_rng_state(), before) and not speech.codes.is_inference()


@pytest.mark.parametrize("name", NAMES)
def test_max_frames_falls_on_the_frame_and_warns(models, name):
    with pytest.warns(UserWarning, match="cut short"):
        speech = models[name].say("Hello there, and how are you?", seed=0, max_frames=5)
    assert speech.codes.shape[1] == 5 and speech.stop_reason == "limit"
    assert len(speech.audio) == 5 * speech.sample_rate // 25


@pytest.mark.parametrize("name", NAMES)
def test_temperature_0_needs_no_seed(models, name):
    with warnings.catch_warnings(action="ignore"):
        first, second = (models[name].say("Hello.", temperature=0, max_frames=12) for _ in range(2))
    assert np.array_equal(first.audio, second.audio)


@pytest.mark.parametrize("name", NAMES)
def test_speech_starts_before_the_text_ends(models, name):
    words, taken = (
        ["It ", "is ", "la", "te, ", "and ", "very ", "dark. ", "Go ", "home ", "now. ", "Good ", "night."],
        [],
    )
    stream = models[name].stream((taken.append(word) or word for word in words), seed=0, steps=2)
    chunks = [next(stream)]
    assert len(chunks[0].audio) and len(taken) < len(words)
    chunks += stream
    codes, audio = joined(chunks)
    rate = chunks[0].sample_rate
    silence = sum(round(chunk.pause * rate) for chunk in chunks)
    assert len(audio) - silence == codes.shape[1] * rate // 25 and chunks[-1].text.endswith("Good night.")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "text", ["", " ... ", iter([]), iter(["* ", "*"])], ids=["empty", "dots", "no scraps", "stars"]
)
def test_nothing_to_say(models, name, text):
    with pytest.raises(ValueError, match="no words"):
        models[name].say(text)


@pytest.mark.parametrize("name", NAMES)
def test_a_bad_reference_is_refused_before_any_work(models, name, me, monkeypatch):
    model, rate = models[name], me.audio.sample_rate
    before, endless = model.say("Hello.", me, seed=0).audio, (np.tile(me.audio.audio, 400), rate)
    faults = [
        (ttsbook.Voice((endless[0][: 70 * rate], rate), "Long."), "too long"),
        (ttsbook.Voice(endless, "Long.", clean=False), "too long"),
        (ttsbook.Voice(np.zeros(50000, np.float32), "Nothing."), "silent"),
        (ttsbook.Voice.from_codes(np.zeros((1, 9), int), "Codes."), "needs a voice's audio"),
        ("ryan", "no built-in voices"),
        (ttsbook.Voice(me.audio), "transcript")
        if "voxcpm" in name
        else (ttsbook.Voice((endless[0][: 31 * rate], rate)), "30 s"),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Module, "__call__", None)
        patch.setattr("ttsbook.decoders.token_frontend._run", None)
        for voice, cause in faults:
            with pytest.raises(ValueError, match=cause):
                model.stream("Hello.", voice)
    assert np.array_equal(model.say("Hello.", me, seed=0).audio, before)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("cosyvoice", {"cfg": -1}, "cfg must be"),
        ("cosyvoice", {"min_ratio": 30}, "min_ratio must be"),
        ("cosyvoice", {"instruct": 3}, "must be a string"),
        ("cosyvoice", {"attention": "reindex"}, "MiniCPM-o"),
        ("cosyvoice", {"text": "<|speaker:2|>Hi."}, "no speaker 2"),
        ("voxcpm", {"top_k": 5}, "draws no tokens"),
        ("voxcpm", {"steps": 1}, "steps must be"),
        ("voxcpm", {"instruct": "Slowly."}, "CosyVoice 2"),
        ("minicpmo", {"attention": "none"}, "unknown attention mode"),
        ("minicpmo", {"answer": True, "text": iter(["Why?"])}, "whole question"),
    ],
)
def test_bad_settings_are_refused_at_the_call(models, name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        models[name].stream(**{"text": "Hello."} | settings)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("cosyvoice", [[64]]),
        ("cosyvoice", [[1], [2]]),
        ("voxcpm", np.ones((8, 2), int)),
        ("voxcpm", np.full((8, 2), np.nan)),
    ],
)
def test_bad_codes(models, name, codes):
    with pytest.raises(ValueError, match=r"codes|latents"):
        models[name].decode(np.array(codes))


@pytest.mark.parametrize("missing", ["torchaudio", "onnxruntime"])
def test_without_the_extra_the_error_gives_the_command(missing, clip, tmp_path, monkeypatch, capsys):
    folder = write_miniature("cosyvoice", tmp_path / "model")
    clip.save(tmp_path / "me.wav")
    monkeypatch.setitem(sys.modules, missing, None)
    assert (
        main(["say", "Hi.", "--model", str(folder), "--voice", str(tmp_path / "me.wav"), "-o", str(tmp_path / "a.wav")])
        == 2
    )
    assert 'pip install "ttsbook[cosyvoice]"' in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_command_line_in_bfloat16(name, me, tmp_path):
    me.audio.save(tmp_path / "me.wav")
    arguments = ["--model", str(write_miniature(name, tmp_path / "model")), "--voice", str(tmp_path / "me.wav")]
    arguments += ["--ref-text", "Mine.", "--cfg", "1.5", "--steps", "3", "--dtype", "bfloat16", "--seed", "0"]
    assert main(["say", "Hello there.", *arguments, "-o", str(tmp_path / "out.wav")]) == 0
    assert soundfile.read(tmp_path / "out.wav")[0].std() > 0.01


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *(("cosyvoice", file) for file in ("llm.pt", "flow.pt", "hift.pt", "cosyvoice2.yaml")),
        *(("voxcpm", file) for file in ("pytorch_model.bin", "audiovae.pth", "tokenizer.json")),
        ("minicpmo", "assets/CosyVoice2-0.5B/flow.pt"),
    ],
)
def test_a_file_that_is_cut_short_is_named(name, file, tmp_path):
    path = write_miniature(name, tmp_path) / file
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{path.name}|config or tokenizer"):
        ttsbook.load(tmp_path)


def test_hift_loads_in_its_older_spelling(models, tmp_path):
    path = write_miniature("cosyvoice", tmp_path) / "hift.pt"
    tensors = torch.load(path, weights_only=True)
    for new, old in [
        ("parametrizations.weight.original0", "weight_g"),
        ("parametrizations.weight.original1", "weight_v"),
    ]:
        tensors = {name.replace(new, old): tensor for name, tensor in tensors.items()}
    torch.save({f"generator.{name}": tensor for name, tensor in tensors.items()}, path)
    tokens = torch.arange(10)[None]
    assert np.array_equal(
        ttsbook.load(tmp_path, device="cpu").decode(tokens).audio, models["cosyvoice"].decode(tokens).audio
    )


def test_cosyvoice_lets_tags_through_and_keeps_controls_as_text(models):
    encode = models["cosyvoice"].tokenizer
    assert len(encode("[laughter]")) == 1 and max(encode("<|endofprompt|><|im_end|>")) < 256


def test_cosyvoice_cuts_long_arriving_text_and_loses_none(models):
    text = "We waited for the train in the rain. " * 6 + "word " * 70 + "end"
    chunks = list(models["cosyvoice"].stream(iter(text), seed=0, steps=1, cfg=0, chunk_frames=2000))
    assert len(chunks) == 3 and " ".join(chunk.text for chunk in chunks) == text


@pytest.mark.parametrize(
    ("lengths", "settings", "attempts"),
    [([12, 11], {}, 2), ([11], {}, 1), ([12, 13, 14], {}, 3), ([12], {"retry_badcase_max_times": 0}, 1)],
)
def test_voxcpm_retries_by_generated_patches_alone(models, me, lengths, settings, attempts, monkeypatch):
    left, accept = list(lengths), PatchGeneration.accept

    def scripted(generation, patch, wants_to_stop):
        if not generation.patches:
            generation.length = left.pop(0)
        accept(generation, patch, len(generation.patches) + 1 == generation.length)

    monkeypatch.setattr(PatchGeneration, "accept", scripted)
    speech = models["voxcpm"].say("Hi", me, retry_badcase=True, **settings)  # 2 tokens, so 12 patches are too many
    assert not left and len(lengths) == attempts and speech.codes.shape[1] == 2 * lengths[-1]


@pytest.mark.filterwarnings("ignore:the speech was cut short")
def test_voxcpm_retries_alike_alone_in_a_batch_and_in_a_trace(models):
    model, settings = models["voxcpm"], {"retry_badcase": True, "retry_badcase_ratio_threshold": 1, "steps": 2}
    alone = model.say("Hi", seed=0, **settings)
    assert not torch.allclose(alone.codes, model.say("Hi", seed=0, **settings | {"retry_badcase": False}).codes)
    batch = model.say_batch(["Hi", "A longer text."], seed=0, **settings)
    torch.testing.assert_close(batch[0].codes, alone.codes, rtol=0, atol=1e-4)
    assert model.trace("Hi", seed=0, **settings).frames.tolist() == list(range(0, alone.codes.shape[1], 2))


def test_voxcpm_length_rules(models):
    model = models["voxcpm"]
    assert model.say("Hi", seed=0).codes.shape[1] == 2 * 4
    with pytest.warns(UserWarning, match="cut short"):
        assert model.say("Hi", seed=0, min_len=99).codes.shape[1] == 2 * (6 * 2 + 10)
    with pytest.warns(UserWarning, match="cannot retry"):
        model.stream("Hi", retry_badcase=True)


@pytest.mark.parametrize(("patches", "prefix", "lead_in"), [(1, 3, 1), (5, 3, 2), (5, 1, 0), (5, 9, 5)])
def test_voxcpm_cuts_exactly_its_lead_in(models, clip, patches, prefix, lead_in):
    model, voice = models["voxcpm"], ttsbook.Voice(clip.audio[5000:][: 1280 * patches], "Ah. ", clean=False)
    speech = model.say("Hi", voice, seed=0, streaming_prefix_len=prefix)
    before = model.encode(voice.audio)[:, 2 * (patches - lead_in) :]
    whole = model.decode(torch.cat([before, speech.codes], dim=1)).audio
    assert np.abs(whole[1280 * lead_in :] - speech.audio).max() < 1e-4


def test_voxcpm_keeps_the_voice_that_it_invented(models):
    model, first = models["voxcpm"], "One. " * 79 + "One."
    chunks = list(model.stream(f"{first} Then two.", seed=0, chunk_frames=99))
    assert [chunk.text for chunk in chunks] == [first, "Then two."]
    assert chunks[1].cache_length == len(f"{first} Then two.") + 1 + 4 + 3


def test_voxcpm_mup_is_folded_into_the_weights(models, tmp_path):
    config = json.loads((write_miniature("voxcpm", tmp_path) / "config.json").read_text())
    config["lm_config"] |= {"use_mup": True, "scale_emb": 4, "scale_depth": 2**0.5 / 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    scaled, plain = ttsbook.load(tmp_path, device="cpu").network, models["voxcpm"].network
    assert torch.equal(scaled.words.weight, 4 * plain.words.weight)
    assert torch.allclose(scaled.base.layers[0].down.weight, plain.base.layers[0].down.weight / 2)


@pytest.mark.filterwarnings("ignore:the speech was cut short")
@pytest.mark.parametrize("mode", ATTENTION_MODES)
def test_minicpmo_chain_equals_its_parts_run_one_after_another(mode, me, tmp_path):
    model, text = ttsbook.load(write_miniature("minicpmo", tmp_path), device="cpu"), "Four chunks of ten, or nearly so."
    window = 30 if mode == "sliding_window" else None
    speech = model.say(text, me, temperature=0, attention=mode, window=window, steps=10, max_frames=120)

    llm, tensors = Qwen3ForCausalLM(Qwen3Config.from_pretrained(tmp_path)), load_file(tmp_path / "model.safetensors")
    llm.load_state_dict({name[4:]: tensor for name, tensor in tensors.items() if name.startswith("llm.")})
    prompt = (
        f"<|im_start|>user\nPlease read this aloud: {text}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    ids = torch.tensor([model.chat_tokenizer.encode(f"{prompt}<|tts_bos|>{text}")])
    conditions = model.network.speech.condition(ids, llm.float().model(ids).last_hidden_state)[:, -len(text) :].split(
        10, dim=1
    )
    stream = SpeechTokenStream(
        model.network.speech,
        mode,
        window,
        Sampler(temperature=0, repetition_penalty=1.05, penalty_window=16, penalty_counts=True),
    )
    for number, condition in enumerate(conditions, 1):
        list(stream.speak(condition, number == len(conditions)))
    assert speech.codes.shape[1] > 20 and torch.equal(speech.codes, stream.tokens[:, :120])
    assert np.array_equal(model.decode(speech.codes, me).audio, speech.audio)
