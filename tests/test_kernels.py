"""The CPU kernels give what PyTorch gives, on awkward sizes too, and give way when they must. Nothing here is timed."""

import copy
import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttsbook
from ttsbook.conv import Conv, ConvNeXt, Tails, Upsample
from ttsbook.decoders.chain import Chain, Pointwise, Snake
from ttsbook.rope import Rope
from ttsbook.sampling import GREEDY_NOISE, Sampler, SamplerBatch
from ttsbook.speed import plan as plan_module
from ttsbook.speed.int16 import use_int16
from ttsbook.speed.kernels.instructions import GELU, SILU, SNAKE, SWIGLU
from ttsbook.speed.linear import quantize_rows
from ttsbook.speed.plan import Matrix, Plan, empty
from ttsbook.speed.planned_drafts import KernelSamplers
from ttsbook.speed.tuning import tune
from ttsbook.testing.miniature import load_miniature
from ttsbook.transformer import Transformer, TransformerConfig

pytestmark = pytest.mark.filterwarnings(
    "ignore:this model has no voice", "ignore:the speech was cut short", "ignore:Fish Speech is under"
)


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The threads of each plan that is run. Even small work is cut up, and three threads share it."""
    threads = []
    call_together = plan_module.call_together

    def counting(function, argument, count):
        threads.append(count)
        call_together(function, argument, count)

    monkeypatch.setattr(plan_module, "call_together", counting)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield threads


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(plan_module, "_LEAST_WORK", 64)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


def product(x, matrix, **more):
    plan = Plan()
    y = plan.product(x, matrix, empty(len(x), len(matrix.weights)), **more)
    plan.run()
    return y


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(("dtype", "levels"), [(torch.float32, math.inf), (torch.int16, 4095), (torch.int8, 32767)])
def test_products_of_any_size(dtype, levels, three_threads):
    choose = random.Random(0).choice
    for _ in range(60):
        rows, inputs, outputs = choose([1, 2, 3, 7, 49, 100]), choose([1, 7, 33, 96, 2100]), choose([2, 5, 64, 131])
        x, weights = torch.randn(rows, inputs), torch.randn(outputs, inputs)
        bias, gain, residual = torch.randn(outputs), torch.randn(outputs), torch.randn(rows, outputs)
        matrix = Matrix(weights, None, bias)
        if dtype != torch.float32:
            matrix = Matrix(*quantize_rows(weights, dtype), bias)
            weights = matrix.weights * matrix.scales[:, None]
        expected = residual + gain * F.linear(x.double(), weights.double(), bias.double())
        # Each input is off by at most half a step, and float32 adds its own rounding.
        input_error = x.abs().amax(1, keepdim=True) * (0.5 / levels + 2e-7)
        bound = gain.abs() * input_error * weights.abs().sum(1) + 2e-6
        assert ((product(x, matrix, gain=gain, residual=residual) - expected).abs() <= bound).all()


@pytest.mark.parametrize("dtype", [torch.int16, torch.int8])
def test_the_largest_integer_sums_do_not_overflow(dtype):
    weights = torch.ones(4, 9000)
    found = product(torch.tensor([[1.0], [-1.0]]).expand(2, 9000), Matrix(*quantize_rows(weights, dtype)))
    torch.testing.assert_close(found, torch.tensor([[9000.0], [-9000.0]]).expand(2, 4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
def test_a_rows_result_owes_nothing_to_its_neighbours(dtype):
    weights = torch.randn(37, 200)
    matrix = Matrix(weights) if dtype == torch.float32 else Matrix(*quantize_rows(weights))
    x = torch.randn(5, 200)
    x[0] *= 1e6
    x[1, 3] = math.nan
    x[2] = 0
    found = product(x, matrix)
    assert found[1].isnan().all() and (found[2] == 0).all()
    assert torch.equal(found[4:], product(x[4:], matrix))


def test_activations_hold_over_the_whole_range():
    x = torch.cat([torch.linspace(-120, 120, 4001), torch.randn(4000), torch.tensor([math.nan])])[None]
    rate, divisor = torch.rand(x.shape[1]) * 3, torch.rand(x.shape[1]) + 0.5
    snake = x.double() + (x * rate).double().sin() ** 2 / divisor
    expected = {GELU: F.gelu(x.double()), SILU: F.silu(x.double()), SNAKE: snake, SWIGLU: F.silu(x.double()) * rate}
    for kind, wanted in expected.items():
        plan = Plan()
        source = torch.cat([x, rate[None]], dim=1) if kind == SWIGLU else x
        found = plan.activate(source, kind, empty(*x.shape), rate, divisor)
        plan.run()
        torch.testing.assert_close(found.double(), wanted, rtol=2e-6, atol=1e-6, equal_nan=True)


def plain_and_tuned(module):
    plain = Chain(module).requires_grad_(False)
    for weight in plain.parameters():
        if weight.ndim == 1:  # a gain of 1 or a bias of 0 could be left out unnoticed
            weight.uniform_(0.5, 1.5)
    tuned = copy.deepcopy(plain)
    tune(tuned)
    return plain, tuned


CONFIGS = {
    "grouped": dict(heads=6, kv_heads=2, head_size=20, rope=Rope.standard(20), qk_norm=True, qkv_bias=True),
    "neighbours": dict(rope=Rope(Rope.standard(16).frequencies, "neighbours", 1.2, torch.bfloat16)),
    "partial rope": dict(rope=Rope.standard(8), final_norm=False),
    "window": dict(window=5, layer_scale=True, mlp="gelu", norm="layer", other_biases=True),
    "no rope": dict(rope=None, mlp="silu"),
}


def stacks(**changes):
    sizes = dict(width=40, layers=2, heads=4, kv_heads=4, head_size=16, mlp_width=52, rope=Rope.standard(16))
    plain, tuned = plain_and_tuned(Transformer(TransformerConfig(**sizes | changes)))
    return plain.layers[0], tuned.layers[0]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_transformer_whole_and_through_a_cache(name, runs, three_threads):
    plain, fused = stacks(**CONFIGS[name])
    x = torch.randn(2, 70, 40)
    expected = plain(x)
    cache = fused.new_cache(70, batch=2)
    stepwise = torch.cat([fused(part, cache) for part in x.split([55, 1, 1, 13], dim=1)], dim=1)
    assert relative_error(fused(x), expected) < 1e-5 and relative_error(stepwise, expected) < 1e-5
    assert runs == [3] * 5

    with pytest.raises(ValueError, match="has room for"):
        fused(x, cache)


@pytest.mark.parametrize("chunk", [None, 7])
def test_a_transformer_that_sees_the_future(chunk, runs):
    plain, fused = stacks(causal=False, kv_heads=2)
    x = torch.randn(2, 60, 40)
    assert relative_error(fused(x, chunk=chunk), plain(x, chunk=chunk)) < 1e-5 and len(runs) == 1


def test_what_the_kernels_cannot_do_is_left_to_pytorch(runs):
    plain, fused = stacks()
    x = torch.randn(1, 3, 40)
    (gradient,) = torch.autograd.grad(fused(x.requires_grad_()).sum(), x)
    assert gradient.abs().sum() > 0
    x = x.detach()

    with torch.autocast("cpu"):
        assert torch.equal(fused(x), plain(x))
    with pytest.raises(RuntimeError):
        fused(torch.randn(1, 3, 41))
    fused.layers[1].down = nn.Linear(7, 40).requires_grad_(False)
    with pytest.raises(RuntimeError, match="shapes"):
        fused(x)
    assert runs == []


def test_a_weight_that_is_changed_in_place_is_used(tts):
    model = ttsbook.load()
    before = model.say("Hello there.", seed=0).codes
    model.network.slow.layers[0].down.weight.data.neg_()
    after = model.say("Hello there.", seed=0).codes
    model.backend = "plain"
    assert not torch.equal(before, after) and torch.equal(after, model.say("Hello there.", seed=0).codes)


def decoder_layers():
    layers = [
        Conv(9, 80, 7, dilation=3),
        Snake(80),
        Upsample(80, 80, 6, 3),
        Conv(80, 80, 7),
        Conv(80, 80, 5, groups=80),
    ]
    return Chain(*layers, ConvNeXt(80, 420, 3), Upsample(80, 5, 2, 2), Pointwise(5, 3), Conv(3, 1, 1, bias=False))


@pytest.mark.parametrize(("rounded", "most_error"), [(False, 2e-6), (True, 2e-3)])
def test_a_decoder_is_the_same_to_the_bit_in_any_chunks(rounded, most_error, three_threads):
    plain, fused = plain_and_tuned(decoder_layers())
    if rounded:
        use_int16(fused)
    x = torch.randn(2, 9, 40)
    whole = fused(x)
    assert most_error / 100 < relative_error(whole, plain(x)) < most_error

    tails = Tails()
    assert torch.equal(torch.cat([fused(part, tails) for part in x.split([1, 2, 30, 7], -1)], -1), whole)


@pytest.mark.parametrize("rounded", [False, True])
def test_a_stream_can_pass_between_the_two_paths(rounded):
    _, fused = plain_and_tuned(decoder_layers())
    if rounded:
        use_int16(fused)
    x = torch.randn(1, 9, 40)
    tails = Tails()
    parts = []
    for number, part in enumerate(x.split([1, 2, 3, 27, 7], -1)):
        for module in fused.modules():
            module.plain = number % 2 == 0
        parts.append(fused(part, tails))
    assert relative_error(torch.cat(parts, -1), fused(x)) < (2e-3 if rounded else 2e-6)


def test_the_kernel_draws_what_the_sampler_draws():
    choose = random.Random(0).choice
    steps = ["penalty", "temperature", "top_k", "top_p", "min_p"]
    for trial in range(300):
        order = tuple(random.Random(trial).sample(steps, 5))
        # With tied logits, which of them a top-k keeps is defined only if it keeps them all.
        tied = trial % 3 == 0
        form = dict(order=order, min_p=choose([0, 0.05]), top_p_inclusive=choose([True, False]))
        form["top_k_keeps_ties"] = tied or choose([True, False])
        samplers = [
            Sampler(
                temperature=choose([0, 0.3, 2]), top_k=choose([0, 1, 5, 999]), top_p=choose([0, 0.53, 0.91, 1]), **form
            )
            for _ in range(4)
        ]
        logits = 2 * torch.randn(4, choose([3, 50, 301]))
        logits = logits.round() if tied else logits
        logits[:, 1] = -math.inf
        noise = torch.rand(logits.shape)
        noise[[sampler.greedy for sampler in samplers]] = GREEDY_NOISE
        expected, _ = SamplerBatch(samplers, torch.device("cpu")).sample(logits, [noise])

        ours, plan, codes = KernelSamplers(samplers), Plan(), torch.zeros(4, dtype=torch.long)
        ours.plan_draw(plan, logits.clone(), noise, codes)
        plan.run()
        assert torch.equal(codes, expected) and not ours.failures.any(), trial


@pytest.mark.parametrize("poison", [math.nan, -math.nan, math.inf])
def test_the_kernel_reports_logits_that_cannot_be_drawn_from(poison):
    ours, plan, logits = KernelSamplers([Sampler(top_k=3, top_p=0.9)] * 2), Plan(), torch.randn(2, 40)
    logits[1, 7] = poison
    ours.plan_draw(plan, logits, torch.rand(2, 40), torch.zeros(2, dtype=torch.long))
    plan.run()
    assert ours.failures.tolist() == [0, 1]


TEXTS = ["Hello there. And again.", "No.", "A third text, somewhat longer than those."]
OWN_SETTINGS = {"voxcpm": {"min_len": 6, "steps": 3}, "cosyvoice": {"steps": 2}, "minicpmo": {"steps": 2}}


@pytest.mark.parametrize("name", ["tiny", "mini", "qwen3", "qwen3-custom", "fish", "cosyvoice", "voxcpm", "minicpmo"])
def test_every_model_speaks_alike_on_both_paths(name, runs):
    model = ttsbook.load(name) if name in ("tiny", "mini") else load_miniature(name)
    settings = OWN_SETTINGS.get(name, {}) | {"max_frames": 30}

    def speak():
        runs.clear()
        return [model.say(TEXTS[0], seed=7, **settings), *model.say_batch(TEXTS, seed=1, **settings)]

    fused = speak()
    assert runs
    model.backend = "plain"
    for ours, theirs in zip(fused, speak(), strict=True):
        torch.testing.assert_close(ours.codes, theirs.codes, rtol=0, atol=1e-4 * ours.codes.is_floating_point())
        assert np.linalg.norm(ours.audio - theirs.audio) <= 2e-3 * np.linalg.norm(theirs.audio)
    assert not runs


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0},
        {"temperature": 1.5, "top_k": 4, "top_p": 0.8},
        {"repetition_penalty": 1.3},
        {"max_frames": 7},
    ],
    ids=str,
)
def test_tinys_one_plan_is_its_cursor(settings, tts, runs):
    texts = ["Well, it depends; who is asking? Nobody. " * 2, "Oh."]
    plain = ttsbook.load()
    plain.backend = "plain"
    expected = plain.say_batch(texts, voice={"john": 1, "ljspeech": 2}, seed=3, **settings)
    for ours, theirs in zip(tts.say_batch(texts, {"john": 1, "ljspeech": 2}, 3, **settings), expected, strict=True):
        assert torch.equal(ours.codes, theirs.codes)


def test_an_unknown_backend_is_refused(tts):
    with pytest.raises(ValueError, match="choose from auto, plain"):
        tts.backend = "cuda"
