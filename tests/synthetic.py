"""Weights for the reference cases: uniform noise, from a stream that NumPy keeps stable."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

REFERENCE = Path(__file__).parent / "reference"


def synthetic_weights(case, file):
    manifest = json.loads((REFERENCE / case / "tensors.json").read_text())
    return {name: _tensor(name, spec, manifest["seed"]) for name, spec in manifest["files"][file].items()}


def _tensor(name, spec, seed):
    dtype = getattr(torch, spec["dtype"])
    if "values" in spec:
        return torch.tensor(spec["values"], dtype=dtype).reshape(spec["shape"])
    count = math.prod(spec["shape"])
    raw = np.random.PCG64([seed, zlib.crc32(name.encode())]).random_raw(-(-count // 4))
    noise = torch.from_numpy(raw.view("<i2")[:count]).float()
    return noise.mul_(spec["std"] * math.sqrt(3) / 32768).add_(spec["mean"]).to(dtype).reshape(spec["shape"])
