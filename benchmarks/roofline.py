"""Times a frame of Qwen3-TTS 0.6B in int8, against the time that this machine takes to read its weights once.

    python benchmarks/roofline.py

The checkpoint is the test suite's: full size, with synthetic weights. Reading speed wanders from minute to minute, so
it is measured again after every chunk.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch
from engines import CLIP, QWEN3_FRAMES, TEXT
from peers import HERE, markdown_table

import ttsbook
from ttsbook.speech import TextToSpeech

WEIGHTS_IN_A_FRAME = 1_654_000_000  # 28 slow layers, 15 passes of 5 fast ones, and their heads
BATCH = 8


def read_ms(block: torch.Tensor) -> float:
    """The time to read as many bytes as a frame has weights."""
    began = time.perf_counter()
    block.sum()
    return 1000 * (time.perf_counter() - began) * WEIGHTS_IN_A_FRAME / block.nbytes


def one_run(tts: TextToSpeech, voice: ttsbook.Voice, block: torch.Tensor) -> dict[str, float]:
    """Milliseconds for each frame."""
    reads = []
    transformers = 0.0
    total = 0.0
    began = time.perf_counter()
    for chunk in tts.stream(TEXT, voice, seed=0, max_frames=QWEN3_FRAMES):
        total += 1000 * (time.perf_counter() - began)
        transformers += chunk.timing.decode_ms
        reads.append(read_ms(block))
        began = time.perf_counter()

    speeches = tts.say_batch([TEXT] * BATCH, voice, seed=0, max_frames=QWEN3_FRAMES)
    batched = 1000 * (time.perf_counter() - began) / sum(speech.codes.shape[1] for speech in speeches)
    return {
        "One read of the weights": statistics.median(reads),
        "The transformers, with sampling": transformers / chunk.timing.total_steps_so_far,
        "Text to audio": total / chunk.timing.total_steps_so_far,
        f"Text to audio, in a batch of {BATCH}": batched,
    }


def table(folder: Path, count: int) -> str:
    """The medians of `count` runs."""
    tts = ttsbook.load(folder, device="cpu", dtype="float32", quantize="int8")
    voice = ttsbook.Voice(CLIP, clean=False)
    tts.warmup(voice=voice)
    block = torch.ones(2**28)
    runs = [one_run(tts, voice, block) for _ in range(count)]

    rows = []
    for name in runs[0]:
        ms = statistics.median(run[name] for run in runs)
        reads = statistics.median(run[name] / run["One read of the weights"] for run in runs)
        gain = statistics.median(run["Text to audio"] / run[name] for run in runs)
        rows.append([name, f"{ms:.1f}", f"{reads:.2f}", f"{gain:.2f}" if "audio" in name else ""])
    return markdown_table(["For each frame", "ms", "÷ one read", "Throughput ÷ one stream's"], rows)


def main() -> None:
    """Find or make the checkpoint, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checkpoint", type=Path, help="a folder to use in place of the synthetic one")
    parser.add_argument("--runs", type=int, default=3, help="the median of so many counts (default: %(default)s)")
    args = parser.parse_args()
    if args.checkpoint:
        print(table(args.checkpoint, args.runs))
        return

    sys.path.append(str(HERE.parent / "tests"))
    from synthetic import synthetic_checkpoint

    with synthetic_checkpoint("qwen3_tts") as folder:
        print(table(folder, args.runs))


if __name__ == "__main__":
    main()
