"""The kernels are compiled once, in the background, and are safe with threads, forks and a bad cache."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import ttsbook
from ttsbook.speed import compiler, plan, threads

TEXT = "Hello there, and good morning."


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def pretend_compiler(monkeypatch, tmp_path):
    """An empty cache, and a compiler that hands over the known code once the returned function is called."""
    code = tmp_path / "code"
    code.write_bytes(compiler._read(compiler.cache_path()))
    go = tmp_path / "go"
    script = f"import os, sys, time\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)\n"
    monkeypatch.setattr(compiler, "_COMMAND", script + f"sys.stdout.buffer.write(open({str(code)!r}, 'rb').read())")
    monkeypatch.setattr(compiler, "_current", None)
    monkeypatch.setenv("TTSBOOK_CACHE", str(tmp_path / "cache"))
    yield go.touch
    go.touch()
    compiler.wait_for_kernels()


def test_speech_does_not_wait_for_the_compiler_but_warmup_does(tts, pretend_compiler):
    stream = tts.stream(TEXT, seed=0)
    chunks = [next(stream), next(stream)]
    assert compiler.compilation().kernels is None

    threading.Timer(0.2, pretend_compiler).start()
    tts.warmup()
    assert compiler.compilation().kernels is not None and compiler.cache_path().is_file()
    audio = np.concatenate([chunk.audio for chunk in [*chunks, *stream]])
    np.testing.assert_allclose(audio, tts.say(TEXT, seed=0).audio, atol=1e-4)
    assert compiler.Compilation().kernels is not None  # at once, from the disk


def test_a_damaged_file_is_compiled_again(pretend_compiler):
    pretend_compiler()
    compiler.wait_for_kernels()
    whole = compiler.cache_path().read_bytes()
    compiler.cache_path().write_bytes(whole[:-100])
    again = compiler.Compilation()
    again.over.wait()
    assert again.kernels is not None and compiler.cache_path().read_bytes() == whole


def test_a_cache_that_cannot_be_written_does_no_harm(pretend_compiler, monkeypatch, tmp_path, recwarn):
    (tmp_path / "file").touch()  # even root cannot make a folder in it
    monkeypatch.setenv("TTSBOOK_CACHE", str(tmp_path / "file" / "cache"))
    pretend_compiler()
    assert compiler.wait_for_kernels() is not None and not recwarn


def test_a_failed_compilation_warns_and_leaves_the_plain_path(tts, pretend_compiler, monkeypatch):
    monkeypatch.setattr(compiler, "_COMMAND", "raise ImportError('no Numba here')")
    monkeypatch.setattr("ttsbook.speed.fallbacks.FALLBACKS", [])
    with pytest.warns(UserWarning, match="could not be compiled.*no Numba here"):
        tts.warmup()
    assert len(tts.say(TEXT, seed=0).audio) > 0


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("pool", ["openmp", "ours"])
def test_several_threads_may_speak_at_once(tts, pool, monkeypatch, two_threads):
    expected = [tts.say(TEXT, seed=seed) for seed in range(4)]
    if pool == "ours":
        monkeypatch.setattr(threads, "openmp", lambda: None)
    with ThreadPoolExecutor(4) as callers:
        for ours, theirs in zip(callers.map(lambda seed: tts.say(TEXT, seed=seed), range(4)), expected, strict=True):
            assert torch.equal(ours.codes, theirs.codes)
            np.testing.assert_allclose(ours.audio, theirs.audio, atol=1e-5)


def test_the_number_of_threads_is_pytorchs(two_threads, monkeypatch):
    used = set()
    call_together = plan.call_together
    monkeypatch.setattr(plan, "call_together", lambda *given: used.add(given[2]) or call_together(*given))
    model = ttsbook.load()
    for count in (2, 1):
        used.clear()
        torch.set_num_threads(count)
        model.say(TEXT)
        assert max(used) == count


FORKING = """
import multiprocessing, sys, torch, ttsbook
from ttsbook.speed import threads

torch.set_num_threads(2)
tts = ttsbook.load()
tts.warmup()
expected = tts.say("Hello there.", seed=0).codes

def speak():
    sys.exit(0 if torch.equal(tts.say("Hello there.", seed=0).codes, expected) else 1)

for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=speak, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    threads.openmp = lambda: None
    assert torch.equal(tts.say("Hello there.", seed=0).codes, expected)
assert "numba" not in sys.modules
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_speak():
    python(FORKING)


@pytest.mark.slow
def test_the_kernels_are_right_with_no_vector_extensions(tmp_path):
    tests = Path(__file__).with_name("test_kernels.py")
    command = f"import pytest, sys; sys.exit(pytest.main(['-q', '-n0', '-k', 'not every_model', {str(tests)!r}]))"
    python(command, NUMBA_CPU_NAME="generic", TTSBOOK_CACHE=str(tmp_path))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("objdump") or os.uname().machine != "x86_64", reason="needs x86's objdump")
def test_with_avx512_the_integer_product_is_one_wide_instruction(tmp_path):
    target = {"NUMBA_CPU_NAME": "icelake-server", "NUMBA_CPU_FEATURES": "+avx512bw,+avx512vnni"}
    path = tmp_path / "kernels.o"
    python(
        f"import sys; from ttsbook.speed.kernels.program import main; sys.stdout = open({str(path)!r}, 'w'); main()",
        **target,
    )
    assembly = subprocess.run(["objdump", "-d", path], capture_output=True, text=True, check=True).stdout
    assert any(("vpdpwssd" in line or "vpmaddwd" in line) and "zmm" in line for line in assembly.splitlines())
