"""`ttsbook check` passes the bundled models, and names the stage at which a broken one goes wrong."""

import shutil
from dataclasses import replace

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ttsbook.cli import main
from ttsbook.models.mini import Mini
from ttsbook.models.mini.record import BUNDLED_MINI
from ttsbook.rope import Rope
from ttsbook.speed.fused_transformer import FusedTransformer

pytestmark = pytest.mark.slow


def checked(model, capsys):
    """The exit status, and each stage's outcome."""
    status = main(["check", str(model)])
    report = capsys.readouterr().out
    print(report)
    rows = [line.split(" | ") for line in report.partition("\n\n")[0].splitlines()[2:]]
    return status, {row[0].removeprefix("| "): row[1] for row in rows}


def failures(model, capsys):
    status, outcomes = checked(model, capsys)
    assert status == 1
    return [stage for stage, outcome in outcomes.items() if outcome == "FAILED"]


@pytest.mark.parametrize(("name", "skipped"), [("tiny", ["cloning"]), ("mini", [])])
def test_the_bundled_models_pass(name, skipped, capsys):
    status, outcomes = checked(name, capsys)
    assert status == 0 and len(outcomes) == 8
    assert [stage for stage, outcome in outcomes.items() if outcome != "ok"] == skipped


@pytest.mark.parametrize(
    ("file", "wanted", "stages"),
    [
        ("network", "slow.layers.0.attention.qkv.weight", ["speech", "speech, on the plain path"]),
        ("codec", "", ["codec"]),
    ],
)
def test_a_swapped_tensor(file, wanted, stages, tmp_path, capsys):
    path = shutil.copytree(BUNDLED_MINI, tmp_path / "mini") / f"{file}.safetensors"
    with safe_open(path, "pt") as opened:
        metadata = opened.metadata()
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    if wanted:
        other = wanted.replace(".0.", ".3.")
        tensors[wanted], tensors[other] = tensors[other], tensors[wanted]
    else:  # a matrix that was stored transposed, and read as if it had not been
        tensors["basis"] = tensors["basis"].T.reshape(tensors["basis"].shape).contiguous()
    save_file(tensors, path, metadata)
    assert failures(path.parent, capsys) == stages


def test_the_wrong_rope_base(monkeypatch, capsys):
    load = Mini.load

    def with_another_base(*arguments):
        mini = load(*arguments)
        slow = mini.network.slow
        slow.config = replace(slow.config, rope=Rope.standard(slow.config.head_size, base=1e6))
        return mini

    monkeypatch.setattr(Mini, "load", with_another_base)
    assert failures("mini", capsys)[0] == "speech"


def test_an_ignored_voice(monkeypatch, capsys):
    monkeypatch.setattr(Mini, "encoded_voices", lambda self, voice: [])
    assert failures("mini", capsys) == ["cloning"]


def test_a_faulty_backend(monkeypatch, capsys):
    forward = FusedTransformer.forward

    def faulty(self, x, *arguments, **options):
        return forward(self, x if self.plain else x.flip(1), *arguments, **options)

    monkeypatch.setattr(FusedTransformer, "forward", faulty)
    assert checked("mini", capsys) == (1, {"codec": "ok", "speech": "FAILED", "speech, on the plain path": "ok"})
