"""The folders that the publishers' fine-tuning scripts write, and the publishers' own settings."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import TopPLogitsWarper

import ttsbook
from ttsbook.cli import main
from ttsbook.models.cosyvoice.model import as_trained
from ttsbook.sampling import PRESETS, top_p
from ttsbook.testing.miniature import load_miniature, write_miniature

pytestmark = pytest.mark.filterwarnings(
    "ignore:this model has no voice", "ignore:the speech was cut short", "ignore:Fish Speech is under"
)


def codes_of(folder, **options):
    return ttsbook.load(folder, dtype="float32", **options).say("Hello.", seed=0, max_frames=6).codes


def test_qwen_with_its_old_speaker_encoder(tmp_path):
    folder = write_miniature("qwen3-custom", tmp_path)
    wanted = codes_of(folder)
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(tensors | {"speaker_encoder.fc.bias": torch.zeros(3)}, folder / "model.safetensors")
    assert torch.equal(codes_of(folder), wanted)


def test_cosyvoices_epoch_file(tmp_path):
    folder = write_miniature("cosyvoice", tmp_path)
    wanted = codes_of(folder)
    torch.save(torch.load(folder / "llm.pt") | {"epoch": 3, "step": 900}, folder / "llm.pt")
    assert torch.equal(codes_of(folder), wanted)


@pytest.mark.parametrize(("file", "cause"), [("cosyvoice3.yaml", "Fun-CosyVoice3"), ("cosyvoice.yaml", "CosyVoice 1")])
def test_other_cosyvoices_are_refused_by_name(file, cause, tmp_path):
    (tmp_path / file).touch()
    with pytest.raises(ValueError, match=cause):
        ttsbook.load(tmp_path)


@pytest.mark.parametrize("name", ["voxcpm-1.5", "voxcpm2"])
def test_a_lora_folder_is_its_base_with_the_changes_added(name, tmp_path):
    base = write_miniature(name, tmp_path / "base")
    tensors = {key: tensor.float() for key, tensor in load_file(base / "model.safetensors").items()}
    generator, changes = torch.Generator().manual_seed(0), {}
    for layer in ("base_lm.layers.0.self_attn.v_proj", "feat_decoder.estimator.decoder.layers.0.self_attn.o_proj"):
        outputs, inputs = tensors[f"{layer}.weight"].shape
        down, up = torch.randn(2, inputs, generator=generator), torch.randn(outputs, 2, generator=generator)
        changes |= {f"{layer}.lora_A": down, f"{layer}.lora_B": up}
        tensors[f"{layer}.weight"] += 0.5 * up @ down
    merged = shutil.copytree(base, tmp_path / "merged")
    save_file(tensors, merged / "model.safetensors")

    (lora := tmp_path / "lora").mkdir()
    save_file(changes, lora / "lora_weights.safetensors")
    config = {"base_model": str(base), "lora_config": {"r": 2, "alpha": 1}}
    (lora / "lora_config.json").write_text(json.dumps(config))
    torch.testing.assert_close(codes_of(lora), codes_of(merged))
    assert not torch.allclose(codes_of(lora), codes_of(base), atol=0.01)

    save_file({"nowhere.lora_A": torch.zeros(2, 2)}, lora / "lora_weights.safetensors")
    with pytest.raises(ValueError, match="does not fit"):
        ttsbook.load(lora)
    shutil.rmtree(base)
    with pytest.raises(ValueError, match="base_model"):
        ttsbook.load(lora)


def test_fishs_merged_folder(tmp_path):
    s2 = write_miniature("fish", tmp_path / "s2")
    (merged := tmp_path / "merged").mkdir()
    shutil.copy(s2 / "tokenizer.json", merged)

    tensors = {}
    for shard in s2.glob("*.safetensors"):
        for name, tensor in load_file(shard).items():
            name = name.replace("audio_decoder.codebook_", "codebook_").replace("audio_decoder.", "fast_")
            tensors[name.removeprefix("text_model.model.")] = tensor
    torch.save(tensors, merged / "model.pth")

    config = json.loads((s2 / "config.json").read_text())["text_config"] | {"model_type": "dual_ar"}
    config |= {"codebook_size": 32, "num_codebooks": 10, "n_fast_layer": 2, "fast_attention_qk_norm": False}
    config |= {"semantic_begin_id": 270, "semantic_end_id": 301}
    (merged / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="before S2"):
        ttsbook.load(merged, decoder=s2)

    config |= {"scale_codebook_embeddings": True, "norm_fastlayer_input": True}
    (merged / "config.json").write_text(json.dumps(config))
    assert torch.equal(codes_of(merged, decoder=s2), codes_of(s2))


def test_minicpmo_borrows_a_decoder_from_a_folder(tmp_path):
    folder = write_miniature("minicpmo", tmp_path / "model")
    wanted = codes_of(folder)
    cosyvoice = shutil.move(folder / "assets" / "CosyVoice2-0.5B", tmp_path)
    assert torch.equal(codes_of(folder, decoder=cosyvoice), wanted)
    flags = ["--model", str(folder), "--borrow-decoder", cosyvoice, "--max-frames", "4", "-o", str(tmp_path / "a.wav")]
    assert main(["say", "Hello.", *flags]) == 0
    with pytest.raises(ValueError, match="cannot honour decoder"):
        ttsbook.load("tiny", decoder=cosyvoice)


def test_minicpmo_bans_its_tokenizers_bad_tokens_and_names_the_limit(tmp_path):
    folder = write_miniature("minicpmo", tmp_path)
    (folder / "tokenizer_config.json").write_text(json.dumps({"bad_token_ids": sorted(set(range(262)) - {64})}))
    with pytest.warns(UserWarning, match="raise max_new_tokens"):
        chunks = list(ttsbook.load(folder).stream("Why?", answer=True, max_new_tokens=10, seed=0, steps=1))
    assert set(chunks[-1].text) == {"a"} and chunks[-1].cut_by == "max_new_tokens"


def test_qwens_top_p_is_transformers_and_its_shortest_piece_can_be_set():
    logits = torch.randn(20, 30, generator=torch.Generator().manual_seed(0))
    assert torch.equal(top_p(logits, 0.7, PRESETS["qwen3"].top_p_inclusive), TopPLogitsWarper(0.7)(None, logits))

    tts = load_miniature("qwen3")
    eager = 1e4 * (torch.arange(tts.network.head.out_features) == tts.network.end_token)
    tts.network.head.register_forward_hook(lambda module, inputs, logits: logits + eager)
    assert [tts.say("Hi.", seed=0, min_new_tokens=least).codes.shape[1] for least in (None, 7)] == [2, 7]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Congratulations", "Congratulations."),
        ("It is <strong>3</strong> now [laughter]", "It is <strong> three </strong> now [laughter]."),
        ("你好", "你好。"),
        ("我有3个。", "我有3个。"),
        ("Really?", "Really?"),
    ],
)
def test_cosyvoice_reads_what_its_publisher_would_give_it(text, read):
    assert as_trained(text, spell_numbers=True) == read


def test_cosyvoice_has_room_for_a_long_word_and_leaves_no_short_tail():
    tts = load_miniature("cosyvoice")
    text = "The rain went on and on, and the river rose with it all through the night. " * 4 + "It did."
    assert {chunk.text for chunk in tts.stream(text, max_frames=2, steps=1, seed=0)} == {text}

    tts.tokenizer = lambda text: [7]  # as the real one does for "Congratulations"
    endless = lambda logits, step: logits.index_fill(0, torch.tensor(tts.network.end), -torch.inf)  # noqa: E731
    assert tts.say("Congratulations", seed=0, steps=1, logits_processor=endless).codes.shape[1] > 2 * tts.frame_rate
