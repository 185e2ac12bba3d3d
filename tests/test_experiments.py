"""Samplers, logits processors, eviction policies, hooks, swapped modules and traces: none is silently skipped."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

import ttsbook
from ttsbook.engine.scheduler import run_rows
from ttsbook.sampling import Sampler
from ttsbook.streaming.worker import Worker
from ttsbook.testing.miniature import load_miniature
from ttsbook.transformer import Attention, Transformer
from ttsbook.window import Keep

DUAL_AR = ["tiny", "mini", "qwen3", "fish"]
TOKEN_MODELS = [*DUAL_AR, "cosyvoice", "minicpmo"]
NAMES = [*TOKEN_MODELS, "voxcpm"]
TEXTS = ["Hello there.", "And something else."]
STORY = "The door was open. Nobody came in. We sat down. It grew dark."
pytestmark = pytest.mark.filterwarnings("ignore:this model has no voice", "ignore:the speech was cut short")


def load(name, **options):
    return ttsbook.load(name, **options) if name in ("tiny", "mini") else load_miniature(name, **options)


@pytest.fixture(scope="module")
def models():
    return {name: load(name) for name in NAMES}


def quick(name):
    own = {"voxcpm": {"min_len": 6, "steps": 2}, "cosyvoice": {"steps": 1}, "minicpmo": {"steps": 1}}
    return {"seed": 7, "max_frames": 8} | own.get(name, {})


def three_ways(tts, **settings):
    """The codes of the first text from `say`, from `stream` and from `say_batch`."""
    streamed = torch.cat([chunk.codes for chunk in tts.stream(TEXTS[0], **settings)], dim=1)
    return tts.say(TEXTS[0], **settings).codes, streamed, tts.say_batch(TEXTS, **settings)[0].codes


def slow_transformer(tts):
    return next(module for module in tts.network.modules() if isinstance(module, Transformer))


def only(token):
    return lambda logits: torch.where(torch.arange(len(logits)) == token, 0, -math.inf)


# Samplers


@pytest.mark.parametrize("name", TOKEN_MODELS)
def test_a_sampler_replaces_the_preset(models, name):
    tts = models[name]
    settings = quick(name) | {"sampler": Sampler(min_p=1.0, min_length=8)}
    if name in DUAL_AR:
        settings["code_sampler"] = Sampler(top_k=1)

    expected = tts.say(TEXTS[0], **settings | {"seed": 8}).codes  # only the best token is left, so any seed will do
    assert all(torch.equal(codes, expected) for codes in three_ways(tts, **settings))
    assert not torch.equal(tts.say(TEXTS[0], **quick(name)).codes, expected)


def test_each_sampler_has_its_own_draws_and_settings_change_both(tts):
    trace = tts.trace("Hello.", seed=0, sampler=Sampler(min_p=0.2), code_sampler=Sampler(top_k=5), temperature=0.7)
    main, *codes = trace.steps[0].draws
    assert main.sampler == Sampler(min_p=0.2, temperature=0.7)
    assert {draw.sampler for draw in codes} == {Sampler(top_k=5, temperature=0.7)}
    assert tts.trace("Hello.", sampler=Sampler()).steps[0].draws[1].sampler == tts.code_sampler


@pytest.mark.parametrize("name", DUAL_AR)
def test_passing_a_models_own_presets_changes_nothing(models, name):
    tts = models[name]
    given = tts.say(TEXTS[0], sampler=tts.sampler, code_sampler=tts.code_sampler, **quick(name))
    assert torch.equal(given.codes, tts.say(TEXTS[0], **quick(name)).codes)


def test_a_code_samplers_penalty_sees_each_codebooks_history(models):
    tts, settings = models["qwen3"], quick("qwen3") | {"temperature": 0, "sampler": Sampler(min_length=8)}

    def repeats(codes):
        return sum(len(row) - len(set(row)) for row in codes[1:].tolist())

    assert repeats(tts.say(TEXTS[0], **settings).codes) > 0
    penalised = three_ways(tts, code_sampler=Sampler(repetition_penalty=100), **settings)
    assert [repeats(codes) for codes in penalised] == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("tiny", {"sampler": {"top_k": 1}}, "must be a ttsbook.sampling.Sampler"),
        ("tiny", {"code_sampler": 0}, "must be a ttsbook.sampling.Sampler"),
        ("tiny", {"logits_processor": [print]}, "must be a function"),
        ("tiny", {"attention": print, "window": 9}, "not of a policy"),
        ("cosyvoice", {"code_sampler": Sampler()}, "tiny, mini, Qwen3-TTS and Fish"),
        ("voxcpm", {"sampler": Sampler()}, "draws no tokens"),
        ("voxcpm", {"logits_processor": print}, "draws no tokens"),
        ("fish", {"attention": print}, "tiny, mini and MiniCPM-o"),
        ("tiny", {"voice": {"john": 1, "jane": 1}}, "unknown voice 'jane'"),
        ("tiny", {"voice": {"john": -1, "ljspeech": 2}}, "weight of the voice 'john'"),
        ("tiny", {"voice": {"john": 0}}, "a weight above 0"),
        ("tiny", {"voice": {}}, "a weight above 0"),
        ("qwen3", {"voice": {"john": 1, "jane": 1}}, "cannot mix voices"),
        ("voxcpm", {"voice": {"john": 1}}, "cannot mix voices"),
    ],
)
def test_what_a_model_cannot_honour_is_refused_at_the_call(models, name, settings, message):
    with pytest.raises(ValueError, match=message):
        models[name].stream("Hello.", **settings)


# Logits processors


@pytest.mark.parametrize("name", TOKEN_MODELS)
def test_a_processor_sees_every_draw_and_changes_nothing_by_looking(models, name):
    tts, seen = models[name], []

    def watch(logits, step):
        seen.append((logits, step))
        return logits

    codes = tts.say(TEXTS[0], logits_processor=watch, **quick(name)).codes
    assert torch.equal(codes, tts.say(TEXTS[0], **quick(name)).codes)
    assert all(logits.ndim == 1 and len(step.history) == step.frame for logits, step in seen)

    fast_rows = {"tiny": range(8), "mini": range(1, 9), "qwen3": range(1, 16), "fish": range(1, 10)}.get(name, [])
    expected = [(frame, row) for frame in range(codes.shape[1]) for row in [None, *fast_rows]]
    assert [(step.frame, step.codebook) for _, step in seen][: len(expected)] == expected
    for _, step in seen:
        if step.codebook is not None:
            assert torch.equal(step.history, codes[step.codebook, : step.frame])


@pytest.mark.parametrize("graphs", [False, True], ids=["plain", "graphs"])
@pytest.mark.parametrize("name", TOKEN_MODELS)
def test_a_processor_decides_what_is_drawn(models, name, graphs, fake_graphs):
    row = 2 if name in DUAL_AR else None
    if graphs:
        fake_graphs()

    def force(logits, step):
        return only(5 + step.frame)(logits) if step.codebook == row else logits

    for codes in three_ways(models[name], logits_processor=force, **quick(name)):
        assert codes[row or 0].tolist() == list(range(5, 5 + codes.shape[1])) and codes.shape[1] > 1


def raises(logits, step):
    return logits if step.frame < 3 else {}["my own mistake"]


BAD_PROCESSORS = {
    "raises": (raises, KeyError, "my own mistake"),
    "returns nothing": (lambda logits, step: None, ValueError, "must return a tensor, but returned NoneType"),
    "wrong shape": (lambda logits, step: logits[None], ValueError, r"shape \[9\], but returned \[1, 9\]"),
    "bans all": (lambda logits, step: logits - math.inf, ValueError, "banned every token.*main token of frame 0"),
    "leaves only what is not allowed": (lambda logits, step: only(8)(logits), ValueError, "banned every token"),
    "NaN": (lambda logits, step: logits * math.nan, ValueError, "logits_processor returned NaN"),
}


@pytest.mark.parametrize("fault", BAD_PROCESSORS)
def test_a_bad_processor_gets_a_clear_error_and_harms_nobody_else(tts, fault):
    processor, error, message = BAD_PROCESSORS[fault]
    expected = tts.say(TEXTS[1], seed=0).codes

    with pytest.raises(error, match=message):
        tts.say(TEXTS[0], logits_processor=processor)
    with pytest.raises(error, match=message):
        tts.say_batch(TEXTS, logits_processor=processor)

    rows = [tts.row(TEXTS[1], seed=0), tts.row(TEXTS[0], logits_processor=processor), tts.row(TEXTS[1], seed=0)]
    run_rows(rows, raise_errors=False)
    assert isinstance(rows[1].error, error)
    for row in rows[::2]:
        assert torch.equal(torch.cat([chunk.codes for chunk in row.chunks], dim=1), expected)

    with Worker(lambda: tts) as worker:
        bad, good = worker.ask(TEXTS[0], logits_processor=processor), worker.ask(TEXTS[1], seed=0)
        with pytest.raises(error, match=message):
            list(bad)
        assert torch.equal(next(good).chunk.codes, expected)

    assert torch.equal(tts.say(TEXTS[1], seed=0).codes, expected)
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def test_a_processors_own_error_says_where_it_was_raised(tts):
    with pytest.raises(KeyError) as caught:
        tts.say(TEXTS[0], logits_processor=raises)
    assert caught.value.__notes__ == ["raised by logits_processor for the main token of frame 3"]


# Eviction policies


def sink_and_last(keys):
    def policy(cache):
        if cache.new_span and len(cache.spans) > 2:
            return Keep([*cache.spans[0], *cache.spans[-1]], keys)

    return policy


def last_30(cache):
    return Keep(torch.arange(cache.length)[-30:], "unmoved")


def last_span_again(cache):
    return Keep(list(cache.spans[-1]), "recompute") if cache.new_span else None


@pytest.mark.parametrize("name", ["tiny", "minicpmo"])
@pytest.mark.parametrize(
    ("policy", "mode", "window"),
    [
        (sink_and_last("realign"), "reindex", None),
        (last_30, "sliding_window", 30),
        (last_span_again, "sliding_recompute", None),
    ],
)
def test_a_callers_policy_can_be_each_mode(models, name, policy, mode, window):
    tts, settings = models[name], quick(name) | {"max_frames": 12 if name == "tiny" else 120}
    ours = tts.trace(STORY, attention=policy, **settings)
    named = tts.trace(STORY, attention=mode, window=window, **settings)
    assert torch.equal(ours.speech.codes, named.speech.codes) and torch.equal(ours.attention, named.attention)
    assert not ours.attention[:, :, -1].sum((0, 1)).all()  # something was evicted
    assert torch.equal(tts.say_batch([STORY, "Yes."], attention=policy, **settings)[0].codes, ours.speech.codes)


def test_each_treatment_of_keys_is_another_computation(tts):
    traces = {
        keys: tts.trace(STORY, attention=sink_and_last(keys), temperature=0, max_frames=4)
        for keys in ("realign", "recompute", "stale", "unmoved")
    }
    last_states = torch.stack([trace.hidden[-4] for trace in traces.values()])
    assert torch.pdist(last_states).min() > 1e-3
    for keys, trace in traces.items():
        positions = trace.steps[-1].positions
        assert (positions[-1] == len(positions) - 1) == (keys != "unmoved")


@pytest.mark.parametrize("keys", ["realign", "recompute", "stale", "unmoved"])
def test_a_policy_may_keep_nothing_or_cut_at_every_step(tts, keys):
    nothing = tts.trace(STORY, attention=lambda cache: Keep([], keys), seed=0, max_frames=3)
    assert len(nothing.steps[-1].held) == 1
    five = tts.trace(STORY, attention=lambda cache: Keep(range(cache.length)[-5:], keys), seed=0, max_frames=3)
    assert five.steps[-1].held.tolist() == list(range(len(five.labels) - 7, len(five.labels) - 1))


@pytest.mark.parametrize(
    ("answer", "message"),
    [([0], "must return"), (Keep([0, 9999]), "can keep slots 0 to"), (Keep([1, 1]), "once"), (Keep([0.5]), "numbers")],
)
def test_a_bad_policy_gets_a_clear_error(tts, answer, message):
    with pytest.raises(ValueError, match=message):
        tts.say(STORY, attention=lambda cache: answer)


# Hooks and swapped modules


@pytest.mark.parametrize("int8", [None, "int8"])
@pytest.mark.parametrize("name", NAMES)
def test_a_hook_fires_on_every_module_that_has_weights(name, int8):
    tts, fired = load(name, quantize=int8), set()
    layers = {path: module for path, module in tts.network.named_modules() if list(module.parameters(recurse=False))}
    layers.pop("", None)  # the network itself is never called
    for path, module in layers.items():
        module.register_forward_hook(lambda *_, path=path: fired.add(path))
    tts.say(TEXTS[0], **quick(name))
    assert fired == layers.keys()


@pytest.mark.parametrize("graphs", [False, True], ids=["plain", "graphs"])
@pytest.mark.parametrize("name", NAMES)
def test_a_hook_sees_each_streams_own_steps_and_can_change_them(models, name, graphs, fake_graphs):
    tts, shapes = models[name], []
    if graphs:
        fake_graphs()
    before = three_ways(tts, **quick(name))  # so that any graph has been captured already
    layer = slow_transformer(tts).layers[0]

    with layer.register_forward_hook(lambda _, __, output: shapes.append(output.shape)):
        for text in TEXTS:
            tts.say(text, **quick(name))
        alone, shapes[:] = sorted(shapes), []
        tts.say_batch(TEXTS, **quick(name) | {"seed": [7, 7]})
    assert sorted(shapes) == alone and {len(shape) for shape in alone} == {3}

    with layer.register_forward_hook(lambda _, inputs, output: -output if output.shape[1] == 1 else output):
        changed = three_ways(tts, **quick(name))
    assert all(torch.equal(codes, changed[0]) for codes in changed) and not torch.equal(changed[0], before[0])
    assert torch.equal(tts.say(TEXTS[0], **quick(name)).codes, before[0])


class Negated(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.calls = inner, 0

    def forward(self, x):
        self.calls += 1
        return -self.inner(x)


@pytest.mark.parametrize("kind", ["ours", "torch's"])
@pytest.mark.parametrize("name", NAMES)
def test_a_swapped_module_is_used_even_after_a_graph_was_captured(name, kind, fake_graphs):
    tts, reference = load(name), load(name)
    slow_transformer(reference).layers[0].down.weight.neg_()
    expected = reference.say(TEXTS[0], **quick(name)).codes

    fake_graphs()
    assert not torch.equal(three_ways(tts, **quick(name))[0], expected)
    layer = slow_transformer(tts).layers[0]
    layer.down = Negated(layer.down) if kind == "ours" else slow_transformer(reference).layers[0].down
    for codes in three_ways(tts, **quick(name)):
        torch.testing.assert_close(codes, expected, rtol=0, atol=1e-4 * codes.is_floating_point())
    assert len(copy.deepcopy(tts.network).state_dict()) == len(reference.network.state_dict())


def test_a_forward_that_is_replaced_on_its_class_is_used(tts, monkeypatch):
    before, forward = three_ways(tts, **quick("tiny")), Attention.forward
    monkeypatch.setattr(Attention, "forward", lambda self, x, shared: forward(self, x, shared) * (x.shape[1] > 2))
    plain = tts.say(TEXTS[0], logits_processor=lambda logits, step: logits, **quick("tiny")).codes
    assert all(torch.equal(codes, plain) for codes in three_ways(tts, **quick("tiny")))
    assert not torch.equal(plain, before[0])


def test_a_kept_prefix_is_neither_stale_nor_hidden_from_a_hook():
    tts, reference, lengths = load("fish"), load("fish"), []
    voice = ttsbook.Voice.from_codes(np.ones((10, 50), int), "A long enough voice.")
    before = tts.say(TEXTS[0], voice, **quick("fish")).codes

    with tts.network.slow.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1])):
        tts.say(TEXTS[0], voice, **quick("fish"))
    assert lengths[0] == len(tts.prompt(TEXTS[0], voice))

    for model in (tts, reference):
        model.network.slow.layers[0].attention.qkv.weight.neg_()
    after, expected = (model.say(TEXTS[0], voice, **quick("fish")).codes for model in (tts, reference))
    assert torch.equal(after, expected) and not torch.equal(after, before)


# Traces


@pytest.mark.parametrize("name", NAMES)
def test_a_trace_has_the_speech_of_say_and_what_made_it(models, name, monkeypatch):
    tts, states = models[name], []
    if name == "voxcpm":  # its latents are not rounded to codes, so they show the last bit of either path
        traced = tts.trace(TEXTS[0], **quick(name)).speech.codes
        torch.testing.assert_close(traced, tts.say(TEXTS[0], **quick(name)).codes, rtol=0, atol=1e-4)
        monkeypatch.setattr(tts, "backend", "plain")
    slow = slow_transformer(tts)
    with slow.register_forward_hook(lambda _, __, output: states.append(output[0, -1])):
        trace = tts.trace(TEXTS[0], **quick(name))
    speech, steps = tts.say(TEXTS[0], **quick(name)), len(trace.frames)

    assert torch.equal(trace.speech.codes, speech.codes) and np.array_equal(trace.speech.audio, speech.audio)
    assert trace.frames.tolist() == list(range(0, speech.codes.shape[1], 2 if name == "voxcpm" else 1))
    first_step = 1 if name == "mini" else 0  # it reads its voice prompt in a pass of its own
    assert len(trace.logits) == steps and torch.equal(trace.hidden[0], states[first_step]) and not trace.truncated
    assert trace.attention.shape == (slow.config.layers, slow.config.heads, steps, len(trace.labels))
    assert torch.allclose(trace.attention.sum(-1), torch.tensor(1.0), atol=1e-2)
    assert not any(tensor.is_inference() for tensor in (trace.logits, trace.hidden, trace.attention))
    assert (trace.code_logits is not None) == (name in DUAL_AR) and (trace.tokens is None) == (name == "voxcpm")
    if name not in ("tiny", "mini"):  # whose labels are phonemes
        assert TEXTS[0].startswith("".join(label.text for label in trace.labels if label.kind == "text")[:10])


@pytest.mark.parametrize("name", DUAL_AR)
def test_a_greedy_traces_best_logits_are_its_codes(models, name):
    trace = models[name].trace(TEXTS[0], temperature=0, max_frames=6)
    drawn = trace.code_logits.argmax(-1).T
    assert torch.equal(drawn, trace.speech.codes[-len(drawn) :])


def test_a_trace_keeps_to_its_memory(tts):
    limit = 3_000_000
    with pytest.warns(UserWarning, match="recording stops here"):
        trace = tts.trace(STORY * 2, seed=0, most_bytes=limit)
    assert trace.truncated and torch.equal(trace.speech.codes, tts.say(STORY * 2, seed=0).codes)
    held = sum(tensor.nbytes for tensor in (trace.logits, trace.code_logits, trace.hidden, trace.attention))
    assert limit / 2 < held <= limit
    with pytest.raises(ValueError, match="nothing was recorded"), pytest.warns(UserWarning, match="recording stops"):
        tts.trace(STORY, most_bytes=100)


# Voices and reprs


def test_voices_mix_by_weight(tts):
    def codes(voice, text=TEXTS[0]):
        return tts.say(text, voice, seed=0).codes

    def pitch(voice):
        return tts.codec.decode(codes(voice)[None])[1].median()

    assert torch.equal(codes({"john": 2, "ljspeech": 0}), codes("john"))
    assert torch.equal(codes({"john": 1, "ljspeech": 1}), codes({0: 0.5, "John": 0.5}))
    assert pitch("john") + 10 < pitch({"john": 1, "ljspeech": 1}) < pitch("ljspeech") - 10
    assert torch.equal(codes({"john": 1, "ljspeech": 1}, f"<|speaker:1|>{TEXTS[0]}"), codes("john"))


def test_reprs_say_what_a_thing_is(models):
    tts = models["tiny"]
    assert repr(tts) == "Tiny('tiny', 22050 Hz, 21.5 frames a second, on cpu, voices=['ljspeech', 'john'])"
    assert "24000 Hz, 25 frames a second" in repr(models["cosyvoice"])
    speech = tts.say("Hello.", max_frames=2)
    assert repr(speech) == "Speech(0.09 s at 22050 Hz, codes [8, 2], cut short by budget)"
    assert "Hello." in repr(ttsbook.Voice(speech, "Hello."))
