"""Run by test_triton.py, in a process where Triton interprets its kernels on the CPU."""

import warnings
from unittest.mock import patch

import pytest
import torch

from ttsbook.speed import gpu_stack, graphs, triton_kernels
from ttsbook.speed.linear import quantize_rows
from ttsbook.testing.miniature import load_miniature

gpu_stack.TRITON_DEVICES.add("cpu")
warnings.filterwarnings("ignore", "this model has no voice|the speech was cut short|Fish Speech is under")
warnings.filterwarnings("error", "the GPU kernel")
torch.manual_seed(0)

# The product's sums may pass float16's limit on the way, and its sizes need not be round.
integers, scales = quantize_rows(torch.randn(21, 700) / 100)
x = (1000 * torch.randn(2, 3, 700)).half()
expected = x.float() @ integers.float().T * scales
assert (x.float() @ integers.float().T).abs().max() > torch.finfo(torch.float16).max
assert (gpu_stack.int8_product(x, integers, scales) - expected).norm() < 1e-3 * expected.norm()

# Whole frames give the plain path's codes. The step itself stands in for its graph, which could not hold Triton's work.
for name in ("qwen3", "fish", "cosyvoice"):
    model = load_miniature(name)
    model.audio_decoder = None
    texts = ["Hello there, and good morning.", "No."] if name == "cosyvoice" else ["Hello there."]
    expected = model.say_batch(texts, seed=7, max_frames=2)
    with (
        patch.dict(graphs.RECORDERS, cpu=None),
        patch.object(graphs, "captured", lambda step, buffers: step),
        patch("ttsbook.speed.frame_step.FrameStep.forget_network"),
        patch.object(gpu_stack.GpuStack, "_attend", autospec=True, side_effect=gpu_stack.GpuStack._attend) as attend,
    ):
        found = model.say_batch(texts, seed=7, max_frames=2)
    assert attend.call_count > 8
    assert all(torch.equal(ours.codes, theirs.codes) for ours, theirs in zip(found, expected, strict=True)), name

# A kernel that is wrong, or that cannot be launched, is not used.
for wrong in (triton_kernels.store, None):
    stack = load_miniature("qwen3").network.slow
    with patch.object(triton_kernels, "attend", wrong), pytest.warns(UserWarning, match="attention is not used"):
        assert gpu_stack.gpu_stack(stack) is stack

stack = load_miniature("qwen3").network.slow
unrotated = gpu_stack._rope_tables(None, stack.config.head_size, torch.device("cpu"))
with patch.object(gpu_stack, "_rope_tables", return_value=unrotated), pytest.warns(match="another result"):
    assert gpu_stack.gpu_stack(stack) is stack
