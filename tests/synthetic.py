"""Weights for the reference cases: uniform noise, from a stream that NumPy keeps stable."""

import json
import math
import shutil
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from ttsbook import dual_ar
from ttsbook.loading.tensor_files import TensorFiles
from ttsbook.speed import frame_backend
from ttsbook.speed.plan import Unsupported

REFERENCE = Path(__file__).parent / "reference"


def synthetic_weights(case, file):
    manifest = json.loads((REFERENCE / case / "tensors.json").read_text())
    specs = manifest["files"][file]
    tensors = {name: _tensor(name, spec, manifest["seed"]) for name, spec in specs.items() if "same_as" not in spec}
    return {name: tensors[spec.get("same_as", name)] for name, spec in specs.items()}


def read_case(case):
    folder = REFERENCE / case
    return json.loads((folder / "case.json").read_text(encoding="utf-8")), load_file(folder / "expected.safetensors")


@contextmanager
def synthetic_checkpoint(case):
    """The case's folder, as its publisher lays it out. It is gigabytes, so it does not outlive the block."""
    with tempfile.TemporaryDirectory() as name:
        folder = shutil.copytree(REFERENCE / case / "files", Path(name) / case)
        manifest = json.loads((REFERENCE / case / "tensors.json").read_text())
        for file in [file for file in manifest["files"] if not file.startswith("extras/")]:
            tensors, key = synthetic_weights(case, file), manifest.get("wrap", {}).get(file)
            (save_file if file.endswith(".safetensors") else torch.save)(
                {key: tensors} if key else tensors, folder / file
            )
            del tensors
        yield folder


def load_synthetic(case, file, weight_map, folder):
    """Fill `weight_map` from just one of the case's files."""
    torch.save(synthetic_weights(case, file), path := folder / "weights.pt")
    weight_map.load(TensorFiles([path]), torch.device("cpu"))
    path.unlink()


def record_logits(monkeypatch):
    """Two lists that fill with the logits of each main token and each code, as the decoding loop draws them."""
    mains, codes, sample = [], [], dual_ar.sample

    def recording(logits, *settings, **options):
        (mains if "ends" in options else codes).append(logits[0].clone())
        return sample(logits, *settings, **options)

    def stepwise(decoder):
        raise Unsupported

    # The transformers and heads stay on the kernels, but each code is drawn where it can be seen.
    monkeypatch.setattr(frame_backend, "lone_code_drawer", stepwise)
    monkeypatch.setattr(dual_ar, "sample", recording)
    return mains, codes


def _tensor(name, spec, seed):
    dtype = getattr(torch, spec["dtype"])
    if "values" in spec:
        return torch.tensor(spec["values"], dtype=dtype).reshape(spec["shape"])
    count = math.prod(spec["shape"])
    raw = np.random.PCG64([seed, zlib.crc32(name.encode())]).random_raw(-(-count // 4))
    noise = torch.from_numpy(raw.view("<i2")[:count]).float()
    return noise.mul_(spec["std"] * math.sqrt(3) / 32768).add_(spec["mean"]).to(dtype).reshape(spec["shape"])
