"""The quick paths give what the plain ones do: graphs, batches and int8. Nothing here is timed."""

import copy
import warnings

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import ttsbook
from ttsbook.conv import Tails
from ttsbook.engine import scheduler
from ttsbook.engine.scheduler import run_rows
from ttsbook.sampling import InvalidProbabilitiesError
from ttsbook.speed.fixed_step import FixedStep
from ttsbook.speed.graphs import RECORDERS, graph_pool
from ttsbook.testing.miniature import load_miniature, write_miniature
from ttsbook.transformer import Transformer

NAMES = ["tiny", "qwen3", "qwen3-custom", "fish", "cosyvoice", "voxcpm", "minicpmo"]
TEXTS = ["Hello there. And again.", "No.", "A third text, somewhat longer than those."]
pytestmark = pytest.mark.filterwarnings(
    "ignore:this model has no voice", "ignore:the speech was cut short", "error:a step could not be captured"
)
FAKE = "cuda" if torch.backends.cuda.is_built() else "meta"  # a CPU build cannot even pretend to have CUDA
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def load(name, **options):
    return ttsbook.load(**options) if name == "tiny" else load_miniature(name, **options)


def settings(name):
    return {"voxcpm": {"min_len": 6, "steps": 3}, "cosyvoice": {"steps": 2}, "minicpmo": {"steps": 2}}.get(name, {}) | {
        "max_frames": 30
    }


@pytest.fixture(scope="module")
def models():
    return {name: load(name) for name in NAMES}


def assert_same(ours, theirs, tolerance=1e-4):
    torch.testing.assert_close(ours.codes, theirs.codes, rtol=0, atol=tolerance * ours.codes.is_floating_point())
    assert np.linalg.norm(ours.audio - theirs.audio) <= 20 * tolerance * np.linalg.norm(theirs.audio)
    assert ours.stop_reason == theirs.stop_reason


@pytest.mark.parametrize("name", NAMES)
def test_replayed_steps_give_the_plain_codes_and_sound(name, fake_graphs):
    model, requests = load(name), [(TEXTS[0], 7, None), (TEXTS[2], 3, 0.5), (TEXTS[1], 1, 0)]
    plain = [
        model.say(text, seed=seed, temperature=heat, chunk_frames=4, **settings(name)) for text, seed, heat in requests
    ]
    made = fake_graphs()
    for (text, seed, heat), expected in zip(requests, plain, strict=True):
        assert_same(model.say(text, seed=seed, temperature=heat, chunk_frames=4, **settings(name)), expected)
    assert len(made) >= (1 if name in ("tiny", "cosyvoice", "minicpmo") else 2)  # the frame, and a wave codec


@pytest.mark.parametrize("replayed", [False, True], ids=["plain", "replayed"])
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_each_text_what_it_gets_alone(name, replayed, models, fake_graphs, batch_sizes):
    model = models[name]
    alone = [model.say(text, seed=5 + number, **settings(name)) for number, text in enumerate(TEXTS)]
    if replayed:
        fake_graphs()
    for ours, theirs in zip(model.say_batch(TEXTS, seed=5, **settings(name)), alone, strict=True):
        assert_same(ours, theirs)
    assert max(batch_sizes) == 3


def test_a_batch_is_checked_before_it_starts_and_may_be_any_size(tts):
    for texts, options, cause in [
        ("Hello.", {}, "list of strings"),
        (["Fine.", "..."], {}, "no words"),
        (["A.", "B."], {"seed": [1]}, "1 seeds"),
        (["A."], {"seed": 1.5}, "seed must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tts.say_batch(texts, **options)
    assert tts.say_batch([]) == []
    many = tts.say_batch(["Yes."] * 18, seed=[0] * 17 + [1])
    assert torch.equal(many[0].codes, many[16].codes) and not torch.equal(many[0].codes, many[17].codes)


def test_interleaved_streams_take_turns_on_one_graph_and_outgrow_it(fake_graphs):
    model, long = ttsbook.load(), "It goes on. " * 18
    alone = [model.say(text, seed=0, attention="full_attention").codes for text in (long, TEXTS[2])]
    made, streams = fake_graphs(), [model.stream(text, seed=0, attention="full_attention") for text in (long, TEXTS[2])]
    chunks = [[next(stream)] for stream in streams]
    assert len(made) == 1
    for own, stream, expected in zip(chunks, streams, alone, strict=True):
        assert torch.equal(torch.cat([chunk.codes for chunk in [*own, *stream]], dim=1), expected)
    assert len(made) == len(graph_pool(model.network).graphs) == 2


@pytest.mark.parametrize("fault", ["raises", "does nothing"])
def test_a_failed_capture_warns_and_falls_back(fault, monkeypatch):
    def record(step, device):
        step()
        if fault == "raises":
            raise RuntimeError("operation not permitted when stream is capturing")
        return lambda: None

    model = ttsbook.load()
    expected = model.say(TEXTS[0], seed=0)
    monkeypatch.setitem(RECORDERS, "cpu", record)
    with pytest.warns(UserWarning, match="could not be captured") as complaints:
        assert_same(model.say(TEXTS[0], seed=0), expected)
        assert_same(model.say(TEXTS[0], seed=0), expected)
    assert len(complaints) == 2  # one for each variant, and neither is tried again


@pytest.mark.parametrize("backend", ["auto", "plain"])
@pytest.mark.parametrize("name", ["tiny", "mini"])
def test_nan_in_one_row_reaches_only_its_caller(name, backend, monkeypatch):
    tts = ttsbook.load(name)
    tts.backend = backend
    advance_all = scheduler.advance_all

    def poisoned(works, interrupted):
        for work in works[1:2]:
            work.generation.walk.state = work.generation.walk.state * torch.nan
        advance_all(works, interrupted)

    monkeypatch.setattr(scheduler, "advance_all", poisoned)
    good, bad = (tts.row(text, seed=0) for text in TEXTS[:2])
    run_rows([good, bad], raise_errors=False)
    assert isinstance(bad.error, InvalidProbabilitiesError) and good.error is None
    codes = torch.cat([chunk.codes for chunk in good.chunks], dim=1)
    assert torch.equal(codes, tts.say(TEXTS[0], seed=0).codes)


def first_step(name, monkeypatch):
    """The step of fixed shape that this model would capture, loaded and ready."""

    class Found(Exception):
        pass

    def stop(step):
        raise Found(step)

    monkeypatch.setattr(FixedStep, "run", stop)
    model = load(name)
    model.backend = "plain"
    with pytest.raises(Found) as found:
        model.say_batch(TEXTS[:2], seed=7, **settings(name))
    return found.value.args[0]


@pytest.mark.parametrize("name", [n if n == "qwen3" else pytest.param(n, marks=pytest.mark.slow) for n in NAMES])
def test_the_step_traces_as_one_graph(name, monkeypatch):
    step, graphs = first_step(name, monkeypatch), []
    torch.compiler.reset()
    with torch.inference_mode(), warnings.catch_warnings(action="ignore"):
        step.noise.fill_(0.5)
        torch.compile(step.step, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)()
    assert len(graphs) == 1 and len(graphs[0].graph.nodes) > 100


def on_fake_gpu(thing, mode, seen):
    """A copy of `thing` and all that it holds, with what `Module.to` and its own constructors would put on a GPU."""
    if id(thing) in seen or isinstance(thing, type):
        return seen.get(id(thing), thing)
    if isinstance(thing, torch.Tensor):
        with mode:
            moved = torch.empty_strided(thing.shape, thing.stride(), dtype=thing.dtype, device=FAKE)
    elif type(thing) in (list, tuple):
        moved = type(thing)(on_fake_gpu(item, mode, seen) for item in thing)
    elif isinstance(thing, tuple) and hasattr(thing, "_fields"):
        moved = type(thing)(*(on_fake_gpu(item, mode, seen) for item in thing))
    elif isinstance(thing, dict):
        moved = type(thing)((key, on_fake_gpu(value, mode, seen)) for key, value in thing.items())
    elif hasattr(thing, "__self__") and hasattr(thing, "__func__"):
        moved = thing.__func__.__get__(on_fake_gpu(thing.__self__, mode, seen))
    elif isinstance(thing, torch.nn.Module) or type(thing).__module__.startswith("ttsbook"):
        seen[id(thing)] = moved = copy.copy(thing)
        for key, value in vars(thing).items():
            loose = (
                isinstance(thing, torch.nn.Module) and isinstance(value, torch.Tensor) and key not in thing._parameters
            )
            vars(moved)[key] = value if loose else on_fake_gpu(value, mode, seen)
    else:
        return thing
    seen[id(thing)] = moved
    return moved


@pytest.fixture
def fake_gpu():
    ttsbook.rope._signed_frequencies.cache_clear()
    yield FakeTensorMode(allow_non_fake_inputs=True)
    ttsbook.rope._signed_frequencies.cache_clear()


@pytest.mark.parametrize("name", NAMES)
def test_the_step_runs_on_a_fake_gpu(name, fake_gpu, monkeypatch):
    step = first_step(name, monkeypatch)
    step, written = on_fake_gpu((step, step.written()), fake_gpu, {})
    with fake_gpu, torch.no_grad():
        step.step()
        assert {tensor.device.type for tensor in written} == {FAKE}
        step.noise = torch.zeros(step.noise.shape)
        with pytest.raises(RuntimeError, match="device"):  # a tensor that is left behind would be noticed
            step.step()


@pytest.mark.parametrize("name", ["qwen3", "fish", "voxcpm", "cosyvoice"])
def test_the_decoders_step_runs_on_a_fake_gpu(name, models, fake_gpu):
    decoder, codes = on_fake_gpu(
        (models[name].audio_decoder, models[name].say("Hi.", seed=7, max_frames=2).codes), fake_gpu, {}
    )
    with fake_gpu, torch.no_grad():
        if name == "cosyvoice":
            out = decoder.flow.velocity(torch.zeros(2, 320, 60, device=FAKE), torch.zeros((), device=FAKE), 50)
        else:
            tails = Tails()
            decoder.decode_block(codes, tails)
            out = decoder.decode_block(codes, tails)
    assert out.device.type == FAKE


@pytest.mark.parametrize("name", NAMES)
def test_int8_rounds_every_stack_and_still_speaks(name, monkeypatch):
    model, inputs, forward = load(name, quantize="int8"), {}, Transformer.forward

    def stacks(tts):
        return [stack for stack in tts.network.modules() if isinstance(stack, Transformer)]

    def noting(stack, x, *rest, **more):
        inputs.setdefault(stack, x)
        return forward(stack, x, *rest, **more)

    monkeypatch.setattr(Transformer, "forward", noting)
    unrounded = load(name)
    unrounded.backend = "plain"
    unrounded.say(TEXTS[0], seed=7, **settings(name))
    for ours, theirs in zip(stacks(model), stacks(unrounded), strict=True):
        assert 0 < (ours(x := inputs[theirs].clone()) - theirs(x)).norm() < 0.05 * theirs(x).norm()
    speech = model.say(TEXTS[0], seed=7, **settings(name))
    chunks = list(model.stream(TEXTS[0], seed=7, chunk_frames=3, **settings(name)))
    assert stacks(model) and torch.equal(torch.cat([chunk.codes for chunk in chunks], dim=1), speech.codes)
    assert [len(each.audio) > 0 for each in model.say_batch(TEXTS, seed=7, **settings(name))] == [True] * 3


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("name", NAMES)
def test_on_a_gpu_graphs_give_the_plain_greedy_codes(name, tmp_path, monkeypatch):
    source = name if name == "tiny" else write_miniature(name, tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # which would hide an error in the sound
    model = ttsbook.load(source, device="cuda", dtype="float32")
    model.warmup(**settings(name))
    options = settings(name) | {"temperature": 0}
    replays = [model.say(text, chunk_frames=4, **options) for text in TEXTS]
    batch = model.say_batch(TEXTS, **options)
    monkeypatch.delitem(RECORDERS, "cuda")
    for text, replay, batched in zip(TEXTS, replays, batch, strict=True):
        assert_same(replay, plain := model.say(text, **options), 5e-4)
        assert_same(batched, plain, 5e-4)


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("name", NAMES)
def test_on_a_gpu_a_seed_gives_the_same_codes_in_any_chunks(name, tmp_path):
    model = ttsbook.load(name if name == "tiny" else write_miniature(name, tmp_path), device="cuda")
    speech, chunks = model.say(TEXTS[0], seed=7, **settings(name)), model.stream(TEXTS[0], seed=7, **settings(name))
    assert (
        torch.equal(torch.cat([chunk.codes for chunk in chunks], dim=1), speech.codes)
        and np.isfinite(speech.audio).all()
    )
