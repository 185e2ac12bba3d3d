"""When CUDA graphs are made and dropped: the real capturing code, on stand-ins that keep CUDA's rules."""

import gc
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import ttsbook
from ttsbook import dual_ar, ui
from ttsbook.engine.scheduler import run_rows
from ttsbook.speed import fixed_step, graphs
from ttsbook.speed.capture import cuda_graph
from ttsbook.speed.graphs import graph_pool
from ttsbook.speed.switches import graph_count
from ttsbook.testing.fake_cuda import fake_cuda
from ttsbook.testing.fake_graph import FakeGraph
from ttsbook.testing.miniature import load_miniature, write_miniature

CPU = torch.device("cpu")
SETTINGS = {"voxcpm": {"min_len": 6, "steps": 2}, "cosyvoice": {"steps": 1}, "minicpmo": {"steps": 1}}
pytestmark = pytest.mark.filterwarnings(
    "ignore:this model has no voice",
    "ignore:the speech was cut short",
    "ignore:Fish Speech is under",
    "error:a step could not be captured",
)


@pytest.fixture
def cuda():
    gc.collect()
    with fake_cuda() as device:
        yield device


@contextmanager
def collector_off():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def counter():
    total = torch.zeros(())
    return total, cuda_graph(lambda: total.add_(1), CPU)


def test_dropping_graphs_never_harms_a_live_one(cuda):
    total, replay = counter()
    for _ in range(100):
        counter()
        replay()
    assert total == 102


def test_with_no_stream_left_a_step_runs_uncaptured(cuda):
    kept = [counter() for _ in range(64)]
    total = torch.zeros(())
    with pytest.warns(UserWarning, match="every CUDA stream has a graph"):
        assert graphs.captured(lambda: total.add_(1), [total]) is None
    del kept


def test_no_graph_is_collected_during_a_capture(cuda):
    cycle = [counter()]
    cycle.append(cycle)
    holder = [cycle]
    del cycle
    calls = []

    def step():
        calls.append(gc.isenabled())
        if len(calls) == 2:
            holder.clear()
            return [[] for _ in range(200_000)]  # enough to start a full collection

    cuda_graph(step, CPU)
    assert calls == [False, False] and gc.isenabled()


def test_a_failed_capture_leaves_the_thread_on_its_own_stream(cuda):
    total = torch.zeros(())
    with pytest.raises(RuntimeError, match="wait for the device"):
        cuda_graph(lambda: total.fill_(int(total)), CPU)
    assert torch.cuda.current_stream().cuda_stream == 0 and not cuda.capturing and gc.isenabled()


def test_the_clock_may_be_read_while_another_thread_captures(cuda):
    with ThreadPoolExecutor(1) as other:
        times = []
        cuda_graph(lambda: times.append(other.submit(dual_ar.clock_ms, torch.device("cuda")).result()), CPU)
    assert len(times) == 2


def test_two_threads_take_turns_on_one_graph(cuda):
    model = ttsbook.load()
    texts = ["Hello there. And again.", "A second text, somewhat longer."]
    alone = [model.say(text, seed=0).codes for text in texts]
    start = threading.Barrier(2)

    def speak(text):
        start.wait()
        return model.say(text, seed=0).codes

    with ThreadPoolExecutor(2) as callers:
        assert all(map(torch.equal, callers.map(speak, texts), alone))
    assert cuda.captures == 1


@pytest.mark.parametrize("name", ["tiny", "qwen3", "fish", "voxcpm", "cosyvoice", "minicpmo"])
def test_a_deleted_model_frees_its_graphs_at_once(name, cuda, tmp_path):
    source = name if name == "tiny" else write_miniature(name, tmp_path)
    model = ttsbook.load(source)
    gc.collect()
    with collector_off():
        model.say("Hello there.", seed=7, max_frames=5, **SETTINGS.get(name, {}))
        assert cuda.workspaces
        network = weakref.ref(model.network)
        del model
        assert network() is None and not cuda.workspaces


@pytest.mark.parametrize(
    ("name", "requests"),
    [
        ("qwen3", 15),
        ("voxcpm", 4),
        ("cosyvoice", 6),
        ("minicpmo", 4),
        pytest.param("qwen3", 200, marks=pytest.mark.slow),
    ],
)
def test_nothing_is_captured_after_the_warm_up_and_everything_is_replayed(name, requests, cuda, monkeypatch):
    model = load_miniature(name)
    settings = SETTINGS.get(name, {})
    model.warmup(**settings)
    captures = cuda.captures
    assert 0 < captures == graph_count(model) <= 16

    uncaptured = []
    run = graphs.Capturable.run
    monkeypatch.setattr(graphs.Capturable, "run", lambda step: uncaptured.append(step.replay is None) or run(step))
    choose = random.Random(0).choice
    for seed in range(requests):
        own = settings | {"seed": seed, "max_frames": choose([1, 3, 7, 13]), "chunk_frames": choose([None, 1, 5, 11])}
        texts = ["Some words. " * choose([1, 3, 20])] * choose([1, 1, 2, 5])
        if name != "voxcpm" and len(texts) == 1:
            own |= {"temperature": choose([0, 0.7]), "top_k": choose([None, 5, 300]), "top_p": choose([None, 0.8])}
        model.say_batch(texts, **own)
    assert cuda.captures == captures and uncaptured and not any(uncaptured)


def test_a_request_that_fits_no_graph_is_still_right(cuda):
    model = ttsbook.load()
    model.warmup()
    captures = cuda.captures
    settings = {"seed": 0, "sampler": ttsbook.sampling.Sampler(min_p=0.2)}
    found = model.say("Hello there.", **settings).codes
    model.backend = "plain"
    assert cuda.captures == captures and torch.equal(found, model.say("Hello there.", **settings).codes)


def test_the_cache_is_sized_before_the_first_frame(cuda):
    model = load_miniature("qwen3")
    next(model.stream("Hello.", seed=7, max_frames=600))
    assert [key[-1] for key in graph_pool(model.network).graphs] == [2048]


def test_checking_a_capture_copies_a_few_slots_and_not_the_cache(cuda, monkeypatch):
    sizes = []
    captured = graphs.captured
    monkeypatch.setattr(graphs, "captured", lambda step, buffers: sizes.append(buffers) or captured(step, buffers))
    model = ttsbook.load()
    model.say("Hello.", seed=0)
    (step,) = graph_pool(model.network).graphs.values()
    assert sum(buffer.nbytes for buffer in sizes[0]) < 0.02 * step.cache.keys.nbytes


def test_a_batch_is_cut_to_fit_the_free_memory(cuda, monkeypatch, batch_sizes):
    model = ttsbook.load()
    row_bytes = 2 * model.network.slow.new_cache(512).keys.nbytes
    monkeypatch.setattr(fixed_step, "free_bytes", lambda device: 4 * 5 * row_bytes)
    speeches = model.say_batch(["Yes."] * 9, seed=[0] * 9)
    assert max(batch_sizes) == 4 and torch.equal(speeches[0].codes, speeches[8].codes)


def test_no_frame_is_made_after_the_end_token(cuda, monkeypatch):
    steps = []
    run = graphs.Capturable.run
    monkeypatch.setattr(graphs.Capturable, "run", lambda step: steps.append(1) or run(step))
    assert ttsbook.load().say("Hello there.", seed=0).codes.shape[1] == len(steps)


def test_every_path_makes_the_same_draws_of_noise(cuda, monkeypatch):
    """On a GPU, the numbers depend on how they are divided into draws."""
    model = load_miniature("fish")
    sizes = []
    rand, uniform = torch.rand, torch.Tensor.uniform_
    monkeypatch.setattr(torch, "rand", lambda shape, **rest: sizes.append(shape[-1]) or rand(shape, **rest))
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda x, **rest: sizes.append(x.numel()) or uniform(x, **rest))
    model.say("Hello.", seed=7, max_frames=5)
    replayed = list(sizes)
    sizes.clear()
    ui.record(model, "Hello.", seed=7, max_frames=5)
    assert len(replayed) > 20 and sizes == replayed


def test_a_frame_sorts_nothing_for_top_k(monkeypatch):
    made = []
    monkeypatch.setitem(graphs.RECORDERS, "cpu", lambda *given: made.append(FakeGraph.record(*given)) or made[-1])
    load_miniature("qwen3").say("Hello.", seed=7, max_frames=2)
    names = [str(call.operation) for call in made[0].operations]
    assert "aten.topk.default" in names and not any("sort" in name for name in names)


def test_cudnns_attention_is_off_only_while_we_work(tts, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    seen = set()

    def look(logits, step):
        seen.add(torch.backends.cuda.cudnn_sdp_enabled())
        return logits

    run_rows([tts.row("Hello.", logits_processor=look)])
    assert seen == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_mps_is_offered_to_the_families_that_need_no_float64(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.raises(ValueError, match=r"tiny cannot use.*Qwen3-TTS"):
        ttsbook.load(device="mps")

    for name in ("qwen3", "fish", "voxcpm"):
        model = ttsbook.load(write_miniature(name, tmp_path / name))
        voice = ttsbook.Voice((torch.randn(24000).numpy() / 10, 24000), "Hello.", clean=False)
        with FakeGraph(strict=False) as graph:
            model.say("Hello.", voice, seed=7, max_frames=2)
        doubles = [call for call in graph.operations if getattr(call.result, "dtype", None) == torch.float64]
        # Only the mel filters are worked out in it, on the CPU, from nothing of the device's.
        assert len(doubles) < 40 if name == "qwen3" else not doubles
