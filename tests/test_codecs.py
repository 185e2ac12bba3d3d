"""`load_codec`: every model's codec by itself, whole and streamed, and Mimi on its published weights."""

import os
import shutil

import numpy as np
import pytest
import torch

import ttsbook
from ttsbook.audio import resample
from ttsbook.models.mini.record import BUNDLED_MINI
from ttsbook.speed.int16 import use_int16
from ttsbook.testing.miniature import write_miniature

CAUSAL = ["tiny", "mini", "qwen3", "fish", "voxcpm"]
pytestmark = pytest.mark.filterwarnings("ignore:Fish Speech is under", "ignore:this model has no voice")


@pytest.fixture(scope="module")
def speech(tts):
    return tts.say("Codes go in, and sound comes out.", seed=0)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folders = {"tiny": "tiny", "mini": "mini"}
    for name in ("qwen3", "fish", "voxcpm", "cosyvoice", "minicpmo"):
        folders[name] = write_miniature(name, tmp_path_factory.mktemp(name))
    return folders


def uneven_parts(length, seed):
    return np.sort(np.random.default_rng(seed).integers(0, length, 12))


@pytest.mark.parametrize("name", CAUSAL)
def test_a_codec_gives_what_its_model_gives(sources, speech, name):
    codec = ttsbook.load_codec(sources[name])
    model = ttsbook.load(sources[name])
    codes = codec.encode(speech)
    torch.testing.assert_close(codes, model.encode(speech))
    assert (codec.sample_rate, codec.frame_rate) == (model.sample_rate, model.frame_rate)
    np.testing.assert_allclose(codec.decode(codes).audio, model.decode(codes).audio, atol=1e-6)


@pytest.mark.parametrize("name", CAUSAL)
def test_streams_equal_the_whole(sources, speech, name):
    codec = ttsbook.load_codec(sources[name])
    codes = codec.encode(speech)

    parts = np.split(speech.audio, uneven_parts(len(speech.audio), seed=1))
    streamed = list(codec.encode_stream((part, speech.sample_rate) for part in parts))
    assert len(streamed) > 2
    torch.testing.assert_close(torch.cat(streamed, dim=1), codes, atol=1e-4, rtol=0)

    code_parts = codes.tensor_split(uneven_parts(codes.shape[1], seed=2).tolist(), dim=1)  # some are empty
    audio = np.concatenate(list(codec.decode_stream(code_parts)))
    np.testing.assert_allclose(audio, codec.decode(codes).audio, atol=1e-3)


@pytest.mark.parametrize("name", ["tiny", "mini", "qwen3", "fish"])
def test_the_first_codebooks_can_be_had_and_heard_alone(sources, speech, name):
    codec = ttsbook.load_codec(sources[name])
    codes = codec.encode(speech)
    assert len(codes) == codec.codebooks
    assert torch.equal(codec.encode(speech, codebooks=2), codes[:2])

    rough = codec.decode(codes[:2])
    assert rough.audio.shape == codec.decode(codes).audio.shape
    assert not np.allclose(rough.audio, codec.decode(codes).audio)


@pytest.mark.parametrize("name", ["cosyvoice", "minicpmo"])
def test_a_flow_codec_takes_a_voice(sources, speech, torchaudio, name):
    codec = ttsbook.load_codec(sources[name])
    model = ttsbook.load(sources[name])
    codes = codec.encode(speech)
    assert torch.equal(codes, model.encode(speech))
    assert torch.equal(torch.cat(list(codec.encode_stream([speech])), dim=1), codes)

    audio = codec.decode(codes, voice=speech).audio
    np.testing.assert_allclose(audio, model.decode(codes, speech).audio, atol=1e-6)
    assert len(np.concatenate(list(codec.decode_stream(codes.split(20, dim=1), voice=speech)))) == len(audio)


def test_only_the_codec_is_read(tmp_path, speech):
    (tmp_path / "qwen3").mkdir()
    write_miniature("qwen3", tmp_path / "qwen3").joinpath("model.safetensors").unlink()
    shutil.copytree(BUNDLED_MINI, tmp_path / "mini").joinpath("network.safetensors").unlink()
    assert len(ttsbook.load_codec(tmp_path / "qwen3").encode(speech)) == 16
    assert len(ttsbook.load_codec(tmp_path / "mini").encode(speech)) == 9


def test_bad_input_is_refused(sources, speech):
    codec = ttsbook.load_codec("mini")
    for count in (0, 10, 1.5):
        with pytest.raises(ValueError, match="codebooks"):
            codec.encode_stream([], codebooks=count)
    with pytest.raises(ValueError, match="empty"):
        codec.encode(np.zeros(0, np.float32))
    with pytest.raises(ValueError, match="NaN"):
        codec.encode(np.full(100, np.nan))
    with pytest.raises(ValueError, match="one sample rate"):
        list(codec.encode_stream([(speech.audio, 22050), (speech.audio, 16000)]))
    with pytest.raises(ValueError, match="from 0 to 1023"):
        codec.decode(torch.full((2, 5), 1024))
    with pytest.raises(ValueError, match="integers"):
        codec.decode(torch.zeros(2, 5))
    with pytest.raises(ValueError, match="cannot honour voice="):
        codec.decode(codec.encode(speech), voice=speech)
    with pytest.raises(ValueError, match="continuous"):
        ttsbook.load_codec(sources["voxcpm"]).encode(speech, codebooks=2)
    with pytest.raises(ValueError, match="load_codec"):
        ttsbook.load("mimi")


@pytest.mark.slow
def test_mimi_on_its_published_weights_beyond_its_window(tts):
    from transformers import MimiModel

    try:
        codec = ttsbook.load_codec("mimi")
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("kyutai/mimi cannot be downloaded")
    reference = MimiModel.from_pretrained("kyutai/mimi").eval()

    text = " ".join(f"This is sentence number {number}, and there will be more." for number in range(5))
    audio = resample(tts.say(text, seed=0).audio, tts.sample_rate, 24000)
    assert len(audio) > 14 * 24000  # the window is ten seconds
    with torch.no_grad():
        expected_codes = reference.encode(torch.from_numpy(audio)[None, None], num_quantizers=8).audio_codes
        expected_audio = reference.decode(expected_codes).audio_values[0, 0].numpy()

    codes = codec.encode(audio)
    assert torch.equal(codes, expected_codes[0])
    np.testing.assert_allclose(codec.decode(codes).audio, expected_audio, atol=1e-3)

    parts = np.split(audio, uneven_parts(len(audio), seed=0))
    streamed = list(codec.encode_stream(parts))
    assert torch.equal(torch.cat(streamed, dim=1), codes)
    np.testing.assert_allclose(np.concatenate(list(codec.decode_stream(streamed))), expected_audio, atol=1e-3)

    # As quantize="int8" rounds a decoder, but on trained weights.
    use_int16(codec.decoder.back)
    # A stream's floats differ from the whole's in their last bit, so some of them round the other way.
    for rounded in (codec.decode(codes).audio, np.concatenate(list(codec.decode_stream(streamed)))):
        decibels = 20 * np.log10(np.linalg.norm(expected_audio) / np.linalg.norm(rounded - expected_audio))
        print(f"in int16, the error is {decibels:.0f} dB below the sound")
        assert 40 < decibels < 90  # under a hundredth of the sound, and not nothing
