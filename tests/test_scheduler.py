"""Rows join and leave between frames, and one that waits for text holds up nobody."""

import math
import queue
import threading

import pytest
import torch

import ttsbook
from ttsbook.engine.generation import ROUND
from ttsbook.engine.scheduler import Scheduler, run_rows
from ttsbook.models.tiny import fused
from ttsbook.speed.fixed_step import FixedStep
from ttsbook.streaming.worker import Worker
from ttsbook.testing.miniature import load_miniature

LONG = "This one goes on for quite a while, and then for a little longer."


def codes(chunks):
    return torch.cat([chunk.codes for chunk in chunks], dim=1)


def run_until(scheduler, row):
    while not row.finished:
        scheduler.step()


def test_a_row_joins_and_leaves_a_running_batch_and_changes_nobodys_codes(tts, batch_sizes):
    scheduler = Scheduler()
    rows = {text: tts.row(text, seed=0, chunk_frames=4) for text in (LONG, LONG.upper(), "Me too.")}
    first, second, late = rows.values()
    scheduler.submit(first)
    scheduler.submit(second)
    scheduler.step()
    scheduler.submit(late)
    run_until(scheduler, late)
    assert not first.finished
    while scheduler.busy:
        scheduler.step()

    assert batch_sizes[:2] == [2, 3] and batch_sizes[-1] == 2
    for text, row in rows.items():
        assert torch.equal(codes(row.chunks), tts.say(text, seed=0).codes)


@pytest.mark.parametrize(("name", "owner", "method"), [("tiny", fused._Round, "step"), ("mini", FixedStep, "run")])
def test_a_round_ends_at_the_next_frame_when_a_row_arrives(name, owner, method, monkeypatch):
    tts, scheduler, steps, run = ttsbook.load(name), Scheduler(), [], getattr(owner, method)

    def arrive_in_the_third(*arguments):
        steps.append(1)
        if len(steps) == 3:
            scheduler.submit(tts.row("Me too."))
        return run(*arguments)

    monkeypatch.setattr(owner, method, arrive_in_the_third)
    for _ in range(2):
        scheduler.submit(tts.row(LONG, seed=0, chunk_frames=64))
    scheduler.step()
    assert len(steps) == 3
    scheduler.step()
    assert len(steps) == 3 + ROUND


@pytest.mark.filterwarnings("ignore:this model has no voice")
@pytest.mark.parametrize("name", ["tiny", "cosyvoice"])  # one waits between pieces, and the other inside one
def test_a_row_that_waits_for_text_holds_up_nobody_and_takes_no_place(tts, name):
    model, settings = (tts, {"seed": 0}) if name == "tiny" else (load_miniature(name), {"seed": 0, "steps": 1})
    settings["text_wait"] = math.inf  # or the speech would depend on how long it waited
    fragments, text = ["Well, let me see. ", "Yes."], queue.Queue()
    text.put(fragments[0])
    waiting, other = model.row(iter(text.get, None), **settings), model.row(LONG, **settings)

    scheduler = Scheduler(max_rows=1)
    scheduler.submit(waiting)
    scheduler.submit(other)
    run_until(scheduler, other)
    assert not waiting.finished and torch.equal(codes(other.chunks), codes(model.stream(LONG, **settings)))

    text.put(fragments[1])
    text.put(None)
    run_until(scheduler, waiting)
    assert torch.equal(codes(waiting.chunks), codes(model.stream(iter(fragments), **settings)))


def test_a_worker_answers_one_caller_while_another_is_still_writing(tts):
    text = queue.Queue()
    with Worker(lambda: tts, batch=1) as worker:
        writing = worker.ask(iter(text.get, None), seed=0)
        assert [event.action for event in worker.ask("Hello.")] == ["sample", "next"]
        text.put("At last.")
        text.put(None)
        assert torch.equal(next(writing).chunk.codes, tts.say("At last.", seed=0).codes)


def test_a_full_buffer_pauses_only_its_own_row(tts):
    slow_reader, other = tts.row(LONG, seed=0, chunk_frames=2), tts.row(LONG, seed=0)
    slow_reader.buffer = 3
    run_rows([slow_reader, other])
    assert other.finished and len(slow_reader.chunks) == 3

    slow_reader.buffer = 1000
    run_rows([slow_reader])
    assert torch.equal(codes(slow_reader.chunks), codes(other.chunks))


def test_a_closed_row_leaves_and_the_rest_go_on(tts):
    scheduler, closed, other = Scheduler(), tts.row(LONG, seed=1), tts.row(LONG, seed=0)
    scheduler.submit(closed)
    scheduler.submit(other)
    scheduler.step()
    closed.closed.set()
    run_until(scheduler, other)
    assert closed.finished and not closed.chunks and torch.equal(codes(other.chunks), tts.say(LONG, seed=0).codes)


def test_only_so_many_rows_run_at_once(tts, batch_sizes):
    assert len(tts.say_batch(["Yes."] * 20, seed=0)) == 20
    assert max(batch_sizes) == 16


def test_a_lone_streams_text_is_read_in_its_callers_mode_and_with_no_timed_wait_on_its_thread(tts):
    def writer():
        for sentence in ("Hello. ", "Bye."):
            seen.add((threading.current_thread(), torch.is_inference_mode_enabled(), torch.is_grad_enabled()))
            yield sentence

    seen = set()
    tts.say(writer())
    list(tts.stream(writer(), text_wait=math.inf))
    assert seen == {(threading.current_thread(), False, True)}

    for mode, is_inference in [(torch.no_grad, False), (torch.inference_mode, True)]:
        seen = set()
        with mode():
            list(tts.stream(writer()))
        ((_, *modes),) = seen
        assert modes == [is_inference, False]


def test_an_interrupt_ends_the_stream_and_leaves_the_model_usable(tts):
    def interrupt(logits, step):
        if step.frame == 3:
            raise KeyboardInterrupt
        return logits

    expected = tts.say(LONG, seed=0).codes
    stream = tts.stream(LONG, logits_processor=interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(stream)
    assert list(stream) == [] and not torch.is_inference_mode_enabled()
    assert torch.equal(tts.say(LONG, seed=0).codes, expected)
