"""The command, run as people run it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from ttsbook.cli import main

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["say", ""], "empty"),
        (["say", "Hi.", "--temperature", "-1"], "temperature"),
        (["say", "Hi.", "--temperature", "nan"], "temperature"),
        (["say", "Hi.", "--max-frames", "0"], "max_frames"),
        (["say", "Hi.", "--top-k", "many"], "top-k"),
        (["say", "Hi.", "--voice", "no\nbody"], "john"),
        (["say", "Hi.", "--voice", "me.wav"], "Qwen3-TTS"),
        (["say", "Hi.", "--model", "huge"], "tiny"),
        (["say", "Hi.", "-o", "missing/out.wav"], "missing/out.wav"),
        (["say", "Hi.", "-o", "speech.wav/out.wav"], "speech.wav/out.wav"),
        (["say", "Hi.", "-o", "."], "folder"),
        (["say", "Hi.", "-o", "out.txt"], ".wav"),
        (["say", "Hi.", "--attention", "sliding"], "reindex"),
        (["evaluate", "missing.txt"], "missing.txt"),
        (["perplexity", "missing.txt"], "missing.txt"),
        (["endure", "speech.wav", "--times", "0"], "times"),
        (["endure", "speech.wav", "-o", "missing/out.json"], "missing/out.json"),
        ([], "required"),
    ],
)
def test_mistakes_get_one_line_and_touch_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("speech.wav").write_text("an earlier take")
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert os.listdir() == ["speech.wav"] and Path("speech.wav").read_text() == "an earlier take"


def test_a_limit_is_reported(tmp_path, capsys):
    assert main(["say", "Hello there.", "--max-frames", "3", "-o", str(tmp_path / "out.wav")]) == 0
    assert "cut short" in capsys.readouterr().err and soundfile.info(tmp_path / "out.wav").frames == 3 * 1024


def test_speaking_needs_no_network_and_no_training_package(tmp_path):
    script = (
        "import runpy, socket, sys\n"
        "socket.socket.connect = None\n"
        "sys.modules.update(dict.fromkeys('piper onnxruntime parselmouth torchaudio transformers nbdev'.split()))\n"
        "runpy.run_module('ttsbook', run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", script, "say", "Hello.", "-o", "hello.wav"], cwd=tmp_path, check=True)
    assert soundfile.info(tmp_path / "hello.wav").duration > 0.3


@pytest.mark.long
def test_the_long_runs_in_miniature(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text(
        "The tide came in, and we moved the chairs up the beach. Then we all went home for tea."
    )
    assert main(["endure", "text.txt", "--times", "2", "-o", "modes.json"]) == 0
    modes = json.loads(Path("modes.json").read_text())["modes"].values()
    assert [len(mode["readings"]) for mode in modes] == [1, 2, 2, 2] and all(mode["word_error"] < 20 for mode in modes)

    assert main(["perplexity", "text.txt"]) == 2 and "needs at least 512" in capsys.readouterr().err
    assert main(["perplexity", "text.txt", "--window", "10", "--block", "4", "-o", "windows.json"]) == 0
    methods = json.loads(Path("windows.json").read_text())["methods"]
    assert methods["sliding window"]["perplexity"] > methods["sink, realigned"]["perplexity"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_speaks(source, tmp_path):
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    package = f"git+{ROOT.resolve().as_uri()}"
    if source == "wheel":
        copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "nbs", "build", "_proc"))
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", target, package], check=True)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}, "text": True}
    location = subprocess.check_output([sys.executable, "-c", "import ttsbook; print(ttsbook.__file__)"], **elsewhere)
    assert location.startswith(str(target))
    subprocess.run([target / "bin" / "ttsbook", "say", "Hello.", "-o", "hello.wav"], check=True, **elsewhere)
    assert soundfile.info(tmp_path / "hello.wav").duration > 0.3
