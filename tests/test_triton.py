"""The GPU kernels, with no GPU: Triton's interpreter runs them, and its compiler builds them for a T4 and an H100."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.slow

HEAD = {"HEADS": 16, "KV_HEADS": 8, "SIZE": 128, "BLOCK": 128}
CONSTANTS = {
    "int8_product": {"INPUTS": 1024, "OUTPUT_BLOCK": 8, "INPUT_BLOCK": 512},
    "store": HEAD | {"NORMED": True, "IN_BFLOAT16": True},
    "attend": HEAD | {"SLOTS": 32},
}
TYPES = {"weights": "*i8", "scales": "*fp32", "frequencies": "*fp32", "positions": "*i64", "partners": "*i64"}
TYPES |= dict.fromkeys(["outputs", "length", "capacity"], "i32") | dict.fromkeys(["eps", "amplitude", "scale"], "fp32")


def test_interpreted_kernels_give_the_plain_results():
    script = Path(__file__).with_name("triton_checks.py")
    done = subprocess.run([sys.executable, script], env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.mark.parametrize(("capability", "dtype"), [(75, "fp16"), (75, "fp32"), (90, "bf16")])
@pytest.mark.parametrize("name", CONSTANTS)
def test_a_kernel_compiles(name, capability, dtype, monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget

    from ttsbook.speed import triton_kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(triton_kernels, name)
    signature = {argument: TYPES.get(argument, f"*{dtype}") for argument in kernel.arg_names}
    signature |= dict.fromkeys(CONSTANTS[name], "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, CONSTANTS[name])
    assert triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"]
