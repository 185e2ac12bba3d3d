"""Nobody waits for another, memory follows the running rows, and no process is left behind."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import psutil
import pytest

import ttsbook
from ttsbook.cache import KVCache
from ttsbook.streaming.worker import Worker
from ttsbook.testing.miniature import load_miniature, write_miniature

pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:this model has no voice")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and fork")


@pytest.mark.parametrize("name", ["tiny", "mini", "qwen3-custom", "fish", "voxcpm"])
def test_a_batch_holds_caches_for_its_running_rows_only(name, monkeypatch):
    tts = ttsbook.load(name) if name in ("tiny", "mini") else load_miniature(name)
    alive = weakref.WeakSet()
    counts = []
    start = KVCache.__init__

    def counting(cache, *arguments, **settings):
        start(cache, *arguments, **settings)
        alive.add(cache)
        counts.append(len(alive))

    monkeypatch.setattr(KVCache, "__init__", counting)
    most = []
    for size in (20, 80):
        counts.clear()
        tts.say_batch(["Go on."] * size, seed=0, max_frames=2)
        most.append(max(counts))
    assert most[1] < 2 * most[0]


def test_a_batchs_error_says_which_text(tts):
    with pytest.raises(ValueError, match=r"texts\[1\] \('...'\): the text is empty"):
        tts.say_batch(["Go on.", "..."])
    with pytest.raises(ValueError, match=r"texts\[2\].*200,000"):
        tts.say_batch(["Go.", "On.", "Word. " * 40_000])


def test_an_answer_that_is_closed_before_its_first_event_is_cancelled(tts):
    with Worker(lambda: tts) as worker:  # which waits for all of its requests, and this one is endless
        worker.ask(iter(lambda: "On it goes. ", None)).close()
        assert [event.action for event in worker.ask("Hello.")] == ["sample", "next"]


PIPELINE = """
import signal, sys, threading, time
from ttsbook.pipeline import Pipeline

def stalls():
    yield "Hello there. And"
    threading.Event().wait()

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tts = Pipeline()
    try:
        for chunk in tts.stream("On it goes. " * 5000):
            if chunk.timing.chunk_index == 1:
                print("speaking", flush=True)
    except KeyboardInterrupt:
        print("again", len(tts.say("Again.").audio) > 0, flush=True)
    left = tts.stream(stalls())
    next(left)
"""


@posix
@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_pipeline_survives_ctrl_c_exits_and_leaves_no_orphan(name, tmp_path):
    (tmp_path / "speak.py").write_text(PIPELINE)
    process = subprocess.Popen(
        [sys.executable, tmp_path / "speak.py"], stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        assert process.stdout.readline() == "speaking\n"
        assert psutil.Process(process.pid).children()
        send = os.killpg if name == "SIGINT" else os.kill
        send(process.pid, getattr(signal, name))
        # The children hold the pipe too, so it closes only when all of them have gone.
        output, _ = process.communicate(timeout=120)
        assert (output, process.returncode) == (
            ("again True\n", 0) if name == "SIGINT" else ("", -getattr(signal, name))
        )
    finally:
        process.kill()


@posix
@pytest.mark.slow
def test_the_compiler_ends_with_its_parent(tmp_path):
    program = "from ttsbook.speed.compiler import compilation; print(compilation()._process.pid, flush=True); input()"
    environment = os.environ | {"TTSBOOK_CACHE": str(tmp_path)}
    process = subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    compiler = psutil.Process(int(process.stdout.readline()))
    compiler.suspend()  # so that it cannot simply finish
    process.kill()
    process.communicate()
    compiler.resume()
    cpu_seconds = 0
    try:
        while compiler.status() != psutil.STATUS_ZOMBIE:
            cpu_seconds = compiler.cpu_times().user
    except psutil.NoSuchProcess:
        pass
    assert cpu_seconds < 2 and not list(tmp_path.rglob("*.*"))


FORK = """
import os, threading, ttsbook
from ttsbook.text import phonemes
tts = ttsbook.load()
tts.warmup()
phonemes._ESPEAK_LOCK.acquire()  # as another thread does in mid-sentence
threading.Timer(0.3, phonemes._ESPEAK_LOCK.release).start()
if os.fork() == 0:
    import signal
    signal.alarm(60)
    os._exit(0 if len(tts.say("The child speaks.").audio) else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@posix
def test_a_child_that_is_forked_in_mid_sentence_speaks():
    subprocess.run([sys.executable, "-c", FORK], check=True, timeout=180)


@pytest.mark.parametrize("value", [None, 3, "text", []])
def test_a_config_section_of_the_wrong_kind_gets_a_message(value, tmp_path):
    path = write_miniature("qwen3", tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"talker_config": value}))
    with pytest.raises(ValueError, match="talker_config"):
        ttsbook.load(tmp_path)


@pytest.mark.parametrize("name", ["tiny", "mini", "qwen3", "fish", "voxcpm"])
def test_an_int8_model_pickles_even_after_it_has_spoken(name, tmp_path):
    source = name if name in ("tiny", "mini") else write_miniature(name, tmp_path)
    tts = ttsbook.load(source, quantize="int8")
    voice = ttsbook.Voice((np.sin(np.arange(16000) / 9) / 4, 16000), "Oh.") if tts.can_clone else None
    expected = tts.say("Hi there.", voice, seed=0, max_frames=8).audio
    assert np.array_equal(pickle.loads(pickle.dumps(tts)).say("Hi there.", voice, seed=0, max_frames=8).audio, expected)


INTERRUPTED = """
import runpy, sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == sys.argv[2]:
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt())
runpy.run_module("ttsbook", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["ttsbook.models", "torch"])
def test_ctrl_c_during_the_imports_is_quiet(module, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, "say", module], capture_output=True, text=True, cwd=tmp_path
    )
    assert (result.returncode, result.stderr) == (130, "ttsbook: interrupted\n")


def test_a_stalled_writer_holds_up_no_other_caller(tts):
    release = threading.Event()
    with Worker(lambda: tts, batch=1) as worker:
        stalled = worker.ask(iter(lambda: release.wait() and None, None))
        assert [event.action for event in worker.ask("Hello.")] == ["sample", "next"]
        stalled.close()
        release.set()
