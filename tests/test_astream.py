"""`astream`: it leaves the loop free, shares batches, and leaves nothing behind."""

import asyncio
import threading
import time

import numpy as np
import pytest
import torch

from ttsbook.engine.async_stream import background_of
from ttsbook.speech import join_chunks
from ttsbook.testing.miniature import load_miniature

LONG = "This goes on for a good while longer than anyone would like. " * 30
pytestmark = pytest.mark.filterwarnings("ignore:this model has no voice", "ignore:the speech was cut short")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.split()[-1] in ("scheduler", "wait", "text")}


def run(tts, work):
    """Run `work`, and check that no row, thread or task outlives it."""
    before = our_threads()

    async def checked():
        result = await work
        await until(lambda: our_threads() <= before and len(asyncio.all_tasks()) == 1)
        await until(lambda: background_of(tts).scheduler.row_count == 0)
        return result

    return asyncio.run(checked())


async def speech_of(stream):
    return join_chunks([chunk async for chunk in stream])


async def written(*fragments, then=None):
    for fragment in fragments:
        await asyncio.sleep(0)
        yield fragment
    if then is not None:
        await then


@pytest.mark.parametrize("source", [lambda parts: "".join(parts), iter, lambda parts: written(*parts)])
def test_any_kind_of_text_gives_what_say_gives(tts, source):
    parts = ["It co", "sts 3.", "50. <|pau", "se:0.2|>Fine."]
    settings = {"seed": 3, "speed": 1.2, "sample_rate": 16000}
    ours = run(tts, speech_of(tts.astream(source(parts), "john", text_wait=30, **settings)))
    theirs = tts.say("".join(parts), "john", **settings)
    assert torch.equal(ours.codes, theirs.codes) and ours.words == theirs.words
    np.testing.assert_allclose(ours.audio, theirs.audio, atol=2e-3)


@pytest.mark.parametrize("name", ["qwen3", "voxcpm", "cosyvoice"])
def test_the_published_families_too(name):
    model, settings = load_miniature(name), {"seed": 7, "max_frames": 10}
    ours = run(model, speech_of(model.astream(written("Hello ", "there."), **settings)))
    assert torch.equal(ours.codes, model.say(iter(["Hello ", "there."]), **settings).codes)


def test_the_loop_runs_while_the_model_or_the_text_is_blocked(tts):
    ticked = threading.Event()

    def needs_the_loop(*arguments):
        ticked.clear()
        assert ticked.wait(30)
        return arguments[0]

    async def work():
        text = map(needs_the_loop, ["Hi."])
        speaking = asyncio.create_task(speech_of(tts.astream(text, logits_processor=needs_the_loop, max_frames=2)))
        await until(lambda: ticked.set() or speaking.done())
        return await speaking

    assert run(tts, work()).codes.shape[1] == 2


def test_streams_share_batches_and_one_failure_harms_no_other(tts, batch_sizes):
    async def failing():
        yield "So far so good. "
        raise KeyError("the writer's own")

    async def work():
        streams = [tts.astream(LONG[:190], seed=seed) for seed in range(4)] + [tts.astream(failing())]
        return await asyncio.gather(*map(speech_of, streams), return_exceptions=True)

    *speeches, failure = run(tts, work())
    assert isinstance(failure, KeyError) and max(batch_sizes) >= 4
    assert all(torch.equal(each.codes, tts.say(LONG[:190], seed=seed).codes) for seed, each in enumerate(speeches))


def test_a_slow_reader_holds_a_few_chunks(tts):
    async def work():
        async with tts.astream(LONG, seed=0) as stream:
            await anext(stream)
            await until(lambda: stream._row.paused)
            await asyncio.sleep(0.2)
            assert len(stream._row.chunks) == 4
            await speech_of(tts.astream("Others go on."))
            for _ in range(6):
                await anext(stream)

    run(tts, work())


@pytest.mark.parametrize("how", ["cancel", "close", "drop"])
def test_stopping_ends_the_work_within_a_frame(tts, how):
    frames = []

    def slow(logits, step):
        if step.codebook is None:
            frames.append(step.frame)
            time.sleep(0.02)
        return logits

    async def work():
        stream = tts.astream(LONG, logits_processor=slow, chunk_frames=1000 if how == "cancel" else 8)
        reading = asyncio.ensure_future(anext(stream))
        await until((lambda: len(frames) >= 3) if how == "cancel" else reading.done)
        if how == "cancel":
            reading.cancel()
            await asyncio.wait([reading])
        elif how == "close":
            await stream.aclose()
        del stream, reading
        return len(frames)

    at_the_stop = run(tts, work())
    assert len(frames) <= at_the_stop + 1


def test_a_stream_that_waits_for_text_speaks_what_it_has_and_can_be_closed(tts):
    async def work():
        async with tts.astream(written("Hello there.", then=asyncio.Future())) as stream:
            while stream.text_until(10) != "Hello there.":
                await anext(stream)

    run(tts, work())


def test_bad_input_is_refused(tts):
    with pytest.raises(ValueError, match="speed must be"):
        tts.astream("Hi.", speed=9)
    for text, voice, cause in [
        ("Hi.", "nobody", "unknown voice"),
        (written(5), None, "strings"),
        (written(), None, "empty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run(tts, speech_of(tts.astream(text, voice)))


def test_a_hook_that_exits_leaves_nobody_waiting(tts):
    def leave(logits, step):
        raise SystemExit

    with pytest.raises(RuntimeError, match="SystemExit"):
        run(tts, speech_of(tts.astream("Hi.", logits_processor=leave)))
    assert len(run(tts, speech_of(tts.astream("Hi."))).audio)
