"""A model's halves, apart: in one process, and in two."""

import gc
import pickle
import random
import threading
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
import torch

import ttsbook
from ttsbook.cache import KVCache
from ttsbook.conv import Tails
from ttsbook.engine.scheduler import Row
from ttsbook.pipeline import Pipeline, _DecoderProcess
from ttsbook.stages import load_stage, scheduler_logits
from ttsbook.streaming.packets import pack_latents, unpack_latents
from ttsbook.testing.miniature import write_miniature

NAMES = ["tiny", "qwen3", "fish", "cosyvoice", "voxcpm", "minicpmo"]
pytestmark = pytest.mark.filterwarnings("ignore:this model has no voice", "ignore:Fish Speech is under")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: name if name == "tiny" else write_miniature(name, tmp_path_factory.mktemp(name)) for name in NAMES}


@pytest.fixture
def vox(folders):
    return load_stage(folders["voxcpm"], device="cpu"), load_stage(folders["voxcpm"], "vae", device="cpu")


def voice_for(name, tts, request):
    if name in ("cosyvoice", "minicpmo"):
        request.getfixturevalue("torchaudio")
    return None if name == "tiny" else ttsbook.Voice(tts.say("This is my voice.", seed=0), "This is my voice. ")


def alive(*kinds):
    gc.collect()
    return sum(type(thing) in kinds for thing in gc.get_objects())


@pytest.mark.parametrize("name", NAMES)
def test_stages_give_the_sound_of_the_whole_model(name, folders, tts, request):
    generator, decoder = (load_stage(folders[name], stage, device="cpu") for stage in ("latent", "audio_vae"))
    model = ttsbook.load(folders[name], device="cpu")
    settings = {"text": "Hello there, and welcome.", "seed": 1, "voice": voice_for(name, tts, request)}
    (codes,), speech = generator([dict(settings)]), model.say(**settings)
    (sound,) = decoder([{"payload": pickle.loads(pickle.dumps(codes))}])
    assert torch.equal(codes.values, speech.codes) and sound.sample_rate == speech.sample_rate and sound.stop
    assert np.abs(sound.values.numpy() - speech.audio).max() < 1e-4

    asked, told, chunks = dict(settings), {}, list(model.stream(**settings))
    for chunk in [*chunks, None, None]:
        (told["payload"],) = generator([asked], streaming=True)
        (sound,) = decoder([told], streaming=True)
        assert sound.stop == (chunk is None)
        assert np.allclose(sound.values.numpy(), chunk.audio if chunk else np.zeros(0), atol=1e-4)
    assert generator.open_streams == decoder.open_streams == 0


@pytest.mark.parametrize(
    ("name", "stage", "unneeded"),
    [
        ("voxcpm", "vae", ["pytorch_model.bin", "tokenizer.json"]),
        ("cosyvoice", "vae", ["llm.pt", "campplus.onnx"]),
        ("cosyvoice", "ar_dit", ["flow.pt", "hift.pt"]),
        ("qwen3", "vae", ["model.safetensors"]),
    ],
)
def test_a_stage_reads_only_its_own_files_and_only_on_first_use(name, stage, unneeded, tmp_path):
    half = load_stage(tmp_path, stage)
    for file in unneeded:
        (write_miniature(name, tmp_path) if file == unneeded[0] else tmp_path).joinpath(file).unlink()
    (payload,) = half([{}])
    assert payload.stop and payload.error is None and len(payload.values) == 0
    with pytest.raises(ValueError, match="unknown stage"):
        load_stage(tmp_path, "codec")


def test_each_request_has_its_own_length_stop_and_error(vox):
    generator, decoder = vox
    requests = [{"text": ["Hello."], "min_len": [n], "seed": 0} for n in (0, 3)] + [
        {"text": "  "},
        {"text": "A.", "cfg": "x"},
    ]
    payloads = generator([dict(request) for request in requests])
    assert [len(p.values) for p in decoder([{"payload": p} for p in payloads])] == [2 * 1280, 5 * 1280, 0, 0]
    assert [type(p.error) for p in payloads] == [type(None)] * 2 + [ValueError] * 2

    polls = [generator(requests, streaming=True) for _ in range(7)]
    assert [[n for n, poll in enumerate(polls) if poll[at].finished] for at in range(4)] == [[2], [5], [0], [0]]
    logits = scheduler_logits(polls[2], 8)
    assert logits.argmax(1).tolist() == [2, 1, 2, 2] and logits[1, 2] == -1e9 and generator.open_streams == 0


def test_keys_are_written_back_and_can_be_used_again(vox):
    generator, _ = vox
    requests = [
        {"text": "A.", "stream_key": "k", "request_id": "r"},
        {"text": "A.", "request_id": ["r"]},
        {"text": "A."},
    ]
    generator(requests, streaming=True)
    assert [request["stream_key"] for request in requests[:2]] == ["k", "r"] and requests[2]["stream_key"] not in (
        "k",
        "r",
    )

    with pytest.raises(ValueError, match="twice"):
        generator([requests[1], again := {"text": "A.", "request_id": "r"}], streaming=True)
    generator.cancel("r")
    (old,), (new,) = generator([requests[1]], streaming=True), generator([again], streaming=True)
    assert old.stop and not len(old.values) and new.values.shape == (8, 2) and generator.open_streams == 3
    assert not generator([again], streaming=True)[0].stop


def test_a_stream_that_fails_half_way_is_freed(vox):
    def words():
        yield "One. Tw"
        raise OSError("the writer hung up")

    generator, _ = vox
    generator([])
    before, request = alive(KVCache), {"text": words(), "chunk_frames": 99}
    first, second, third = (generator([request], streaming=True)[0] for _ in range(3))
    assert not first.stop and second.finished and "hung up" in str(second.error) and third.error is None
    assert generator.open_streams == 0 and alive(KVCache) == before


def test_the_decoder_takes_latents_in_any_shape_and_packets(vox, folders):
    (_, decoder), model = vox, ttsbook.load(folders["voxcpm"], device="cpu")
    latents = torch.randn(8, 12, generator=torch.Generator().manual_seed(0)).bfloat16().float()
    whole = torch.from_numpy(model.decode(latents).audio)
    for payload in decoder(
        [{"latents": form} for form in (latents, latents.T, latents[None], latents.T.reshape(6, 2, 8))]
    ):
        assert torch.allclose(payload.values, whole, atol=1e-5)
    assert "latents must be" in str(decoder([{"latents": latents[:5, :7]}])[0].error)

    request, parts = {}, []
    for end in range(2, 13, 2):
        request["tokens"] = pack_latents(latents[:, max(end - 6, 0) : end])
        parts += decoder([request], streaming=True)
    assert torch.allclose(torch.cat([part.values for part in parts]), whole, atol=1e-4)
    (alone,) = decoder([{"tokens": request["tokens"]}], streaming=True)
    assert np.allclose(alone.values, model.decode(latents[:, -6:]).audio[-1280:], atol=1e-4)
    assert len(decoder([{"tokens": request["tokens"]}])[0].values) == 0


def test_packets_round_trip_or_are_refused():
    rng = random.Random(0)
    for _ in range(200):
        latents = torch.tensor([[rng.gauss(0, 9) for _ in range(3)] for _ in range(rng.randint(1, 4))])
        packet = pack_latents(latents)
        assert torch.equal(unpack_latents(packet)[0], latents.bfloat16().float())
        packet[rng.randrange(1, len(packet))] = rng.choice([-1, 70000])
        with pytest.raises(ValueError, match="damaged"):
            unpack_latents(packet)


@pytest.mark.parametrize("count", [100, pytest.param(10_000, marks=pytest.mark.long)])
def test_abandoned_streams_leave_nothing(vox, count):
    generator, decoder = vox
    generator([]), decoder([])
    before, threads = alive(KVCache, Tails, Row), threading.active_count()
    for number in range(count):
        request = {"text": "Hi.", "request_id": number, "steps": 2}
        (request["payload"],) = generator([request], streaming=True)
        assert len(decoder([request], streaming=True)[0].values) == 1280
        assert generator.open_streams == decoder.open_streams == 1
    del request
    assert generator.open_streams == decoder.open_streams == 0
    assert alive(KVCache, Tails, Row) == before and threading.active_count() == threads


@pytest.mark.parametrize("name", NAMES)
def test_abandoned_streams_of_a_whole_model_leave_nothing(name, folders):
    model, before = ttsbook.load(folders[name], device="cpu"), alive(KVCache, Tails, Row)
    for number in range(10_000 if name in ("cosyvoice", "voxcpm", "minicpmo") else 10):
        stream = model.stream("Hello there, and welcome.", seed=0, chunk_frames=1)
        if number < 3:
            next(stream)
    del stream
    assert alive(KVCache, Tails, Row) == before


@pytest.mark.parametrize(
    "name", [name if name == "voxcpm" else pytest.param(name, marks=pytest.mark.slow) for name in NAMES]
)
def test_a_pipeline_gives_the_same_sound_and_survives_bad_requests(name, folders, tts, request):
    model = ttsbook.load(folders[name], device="cpu")
    settings = {"text": "Hello there, and welcome.", "seed": 1, "voice": voice_for(name, tts, request)}
    with Pipeline(folders[name], device="cpu") as pipeline:
        with pytest.raises(ValueError, match="temperature"):
            pipeline.stream("Hello.", temperature=-1)
        with pytest.raises(ValueError, match="not int"):
            pipeline.say(iter(["Hello there. And ", 3]))
        with pytest.raises(ValueError, match="must be"):
            pipeline.decode(np.zeros((99, 1), int))
        next(pipeline.stream(**settings, chunk_frames=1))

        for ours, theirs in zip(pipeline.stream(**settings), model.stream(**settings), strict=True):
            assert torch.equal(ours.codes, theirs.codes) and ours.is_final == theirs.is_final
            assert np.linalg.norm(ours.audio - theirs.audio) <= 1e-2 * np.linalg.norm(theirs.audio)
        assert pipeline._remote.ask(_DecoderProcess.forget, -1).result() == 0

        (process,) = pipeline._remote.pool._processes.values()
        process.kill()
        with pytest.raises(BrokenProcessPool):
            pipeline.say(**settings)
