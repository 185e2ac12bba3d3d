"""The figures on the cards of `mini` and its flow. It needs the `train` extra.

    python benchmarks/mini.py prompts CLIPS     # a folder of speech, with transcripts.tsv: a name, a tab, a text
    python benchmarks/mini.py policies TEXT     # a sentence a line; about a hundred of them
    python benchmarks/mini.py chapter TEXT      # any long prose
    python benchmarks/mini.py flow
    python benchmarks/mini.py finetune FOLDER   # a new folder, for five minutes of Piper's cori and the result

Word error is by Whisper base, on runs of sentences that fill up to 25 seconds. F0 is by Praat.
"""

import argparse
import random
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import parselmouth
import torch

import ttsbook
from ttsbook.audio import log_mel, resample, write_audio
from ttsbook.audio.reading import read_samples
from ttsbook.codec import SAMPLE_RATE
from ttsbook.evaluation.quality import dnsmos, read_sentences, word_error
from ttsbook.evaluation.transcription import shared_transcriber
from ttsbook.models.mini.network import CONTEXT
from ttsbook.models.mini.prompt import MOST_PROMPT_SECONDS, text_symbols
from ttsbook.text.tables import markdown_table
from ttsbook.train.corpus import script, wordnet_examples
from ttsbook.train.recipe import Plan
from ttsbook.window import CacheState, Keep

Clips = Sequence[np.ndarray]  # at SAMPLE_RATE


def runs(clips: Clips, seconds: float) -> list[np.ndarray]:
    """`clips` at 16 kHz, joined for as long as they fit in `seconds`."""
    joined = [clips[0]]
    for clip in clips[1:]:
        if len(joined[-1]) + len(clip) <= seconds * SAMPLE_RATE:
            joined[-1] = np.concatenate([joined[-1], clip])
        else:
            joined.append(clip)
    return [resample(run, SAMPLE_RATE, 16000) for run in joined]


def error_of(texts: Sequence[str], clips: Clips) -> str:
    """The word error of all the clips together."""
    transcriber = shared_transcriber()
    heard = " ".join(transcriber.transcribe(runs(clips, 25)))
    return f"{word_error([' '.join(texts)], [heard], transcriber.normalise):.1f}%"


def quality_of(clips: Clips) -> str:
    """DNSMOS, on runs that fill its window."""
    return f"{dnsmos(runs(clips, 9)):.2f}"


def median_f0(clips: Clips) -> float:
    """In hertz."""
    sound = parselmouth.Sound(np.concatenate(clips).astype(np.float64), SAMPLE_RATE)
    hertz = sound.to_pitch_ac(pitch_floor=60, pitch_ceiling=500).selected_array["frequency"]
    return float(np.median(hertz[hertz > 0]))


def speak(tts: Any, texts: Sequence[str], voice: Any = None) -> list[np.ndarray]:
    """Each text by itself, with the seeds 0, 1, 2 and so on."""
    return [speech.audio for speech in tts.say_batch(texts, voice=voice, seed=0)]


def spectral_distance(clips: Clips, references: Clips) -> float:
    """The RMS difference in dB between the mean log-mels of two voices, without their pauses or their loudness."""
    means = []
    for voice in (clips, references):
        mel = log_mel(torch.from_numpy(np.concatenate(voice)), SAMPLE_RATE, f_max=8000)
        loudness = mel.mean(0)
        means.append(mel[:, loudness > loudness.median()].mean(1))
    return float((means[0] - means[1]).std()) * 20 / np.log(10)


# Prompts


def human_prompts(folder: Path) -> Iterator[tuple[str, float, np.ndarray, str]]:
    """Each clip as it is, and slowed to 0.7, or as far as the longest prompt allows."""
    for line in (folder / "transcripts.tsv").read_text(encoding="utf-8").splitlines():
        name, text = line.split("\t")
        samples, rate = read_samples(min(folder.glob(f"{name}.*"), key=lambda path: len(path.name)))
        assert rate is not None
        slowest = max(0.7, np.ceil(100 * len(samples) / rate / MOST_PROMPT_SECONDS) / 100)
        for speed in (1.0, slowest):
            yield name, speed, resample(samples, round(rate * speed), SAMPLE_RATE), text


def prompts(args: argparse.Namespace) -> None:
    """How well it speaks after a person's prompt, and how like that person."""
    mini = ttsbook.load(args.model)
    texts = read_sentences(None, args.lines)
    default_voice = speak(mini, texts)
    rows = []
    for name, speed, samples, transcript in human_prompts(args.path):
        clips = speak(mini, texts, ttsbook.Voice(samples, transcript))
        wanted = median_f0([samples])
        got = median_f0(clips)
        distances = [f"{spectral_distance(each, [samples]):.1f}" for each in (clips, default_voice)]
        pitches = [f"{wanted:.0f}", f"{got:.0f}", f"{12 * np.log2(got / wanted):+.1f}"]
        length = f"{len(samples) / SAMPLE_RATE:.1f}"
        rows.append([name, f"{speed:g}", length, error_of(texts, clips), quality_of(clips[:8]), *pitches, *distances])
    header = [
        "Clip",
        "Speed",
        "Seconds",
        "Word error",
        "DNSMOS",
        "Its F0",
        "Ours",
        "Semitones",
        "Distance",
        "Default's",
    ]
    print(markdown_table(header, rows))


# Cache policies


def prompt_and_last(keys: Any) -> Any:
    """The policy of `reindex`, with another treatment of the keys."""

    def policy(cache: CacheState) -> Keep | None:
        if not cache.new_span or len(cache.spans) <= 2:
            return None
        return Keep([*cache.spans[0], *cache.spans[-1]], keys)

    return policy


POLICIES = {
    "Prompt and last sentence, realigned (`reindex`)": "reindex",
    "The same, keys left stale": prompt_and_last("stale"),
    "The same, positions counting on": prompt_and_last("unmoved"),
    "Last sentence only (`sliding_recompute`)": "sliding_recompute",
    "Last 300 entries (`sliding_window`)": "sliding_window",
    "Nothing evicted (`full_attention`)": "full_attention",
}


def one_stream(mini: Any, texts: Sequence[str], attention: Any) -> list[np.ndarray]:
    """The audio of each piece. As live text, each sentence is a piece."""
    pieces: list[list[np.ndarray]] = []
    for chunk in mini.stream((text + " " for text in texts), seed=0, attention=attention):
        if chunk.timing.prefill_ms:  # only the first chunk of a piece has a prefill
            pieces.append([])
        pieces[-1].append(chunk.audio)
    return [np.concatenate(piece) for piece in pieces]


def policies(args: argparse.Namespace) -> None:
    """A text of ten times the trained length, under each way of bounding the cache."""
    mini = ttsbook.load(args.model)
    texts = []
    afresh = []
    positions = 0
    for seed, text in enumerate(read_sentences(args.path, 1000)):
        if positions >= args.times * CONTEXT:
            break
        speech = mini.say(text, seed=seed)
        texts.append(text)
        afresh.append(speech.audio)
        positions += len(text_symbols(text)) + speech.codes.shape[1]
    print(f"{len(texts)} sentences, {positions} positions\n")

    def row(name: str, clips: Clips) -> list[str]:
        return [name, error_of(texts, clips), f"{median_f0(clips[:5]):.0f}", f"{median_f0(clips[-5:]):.0f}"]

    rows = [row("The prompt afresh for each sentence", afresh)]
    for name, attention in POLICIES.items():
        rows.append(row(name, one_stream(mini, texts, attention)))
    print(markdown_table(["Cache", "Word error", "F0 of the first five", "F0 of the last five"], rows))


# The flow


def chapter(args: argparse.Namespace) -> None:
    """Whether one long stream keeps its pitch and its pace, and all its sentences."""
    mini = ttsbook.load("mini")
    with warnings.catch_warnings(record=True, action="always") as caught:
        chunks = list(mini.stream(args.path.read_text(encoding="utf-8"), seed=0))

    texts: list[str] = []
    clips: list[np.ndarray] = []
    parts = []
    for chunk in chunks:
        if chunk.text:  # and not a pause
            parts.append(chunk.audio)
        if chunk.ends_text:
            texts.append(chunk.text)
            clips.append(np.concatenate(parts))
            parts = []

    tenth = len(texts) // 10
    for name, span in {"first": slice(tenth), "last": slice(-tenth, None)}.items():
        pace = sum(len(mini.symbols(text)) for text in texts[span]) / sum(map(len, clips[span])) * SAMPLE_RATE
        print(f"the {name} tenth: median F0 {median_f0(clips[span]):.1f} Hz, {pace:.2f} symbols a second")

    # A sentence counts as lost if less than half of its words are heard.
    normalise = shared_transcriber().normalise
    lost = []
    for text, clip in zip(texts, clips, strict=True):
        heard = ttsbook.transcribe((clip, SAMPLE_RATE))
        words = normalise(text).split()
        found = Counter(words) & Counter(normalise(heard).split())
        if 2 * found.total() < len(words):
            lost.append((text, heard))
    print(f"{len(texts)} pieces, {len(caught)} warnings, lost: {lost}")


def frechet_distance(first: torch.Tensor, second: torch.Tensor) -> float:
    """Between Gaussians fitted to two sets of vectors [n, width]."""
    first_covariance = first.T.double().cov()
    second_covariance = second.T.double().cov()
    shared = torch.linalg.eigvals(first_covariance @ second_covariance).real.clamp_min(0).sqrt().sum()
    means = (first.mean(0) - second.mean(0)).square().sum()
    return float(means + first_covariance.trace() + second_covariance.trace() - 2 * shared)


def piper_clips(name: str, texts: Sequence[str], **settings: Any) -> Iterator[np.ndarray]:
    """A Piper voice, such as en_GB-cori-high, reading `texts`."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    locale, speaker, quality = name.split("-")
    file = f"en/{locale}/{speaker}/{quality}/{name}.onnx"
    paths = [hf_hub_download("rhasspy/piper-voices", file + ending) for ending in ("", ".json")]
    piper = PiperVoice.load(*paths)
    for text in texts:
        chunks = piper.synthesize(text, SynthesisConfig(normalize_audio=False, **settings))
        yield np.concatenate([chunk.audio_float_array for chunk in chunks])


def flow(args: argparse.Namespace) -> None:
    """The flow remakes a teacher's sentences from their semantic tokens, with one more sentence as its prompt."""
    mini = ttsbook.load(args.model)
    prompt_text, *texts = read_sentences(None, args.lines + 1)
    recordings = [0.045 * clip / clip.std() for clip in piper_clips("en_US-john-medium", [prompt_text, *texts])]
    voice = ttsbook.Voice(recordings[0], prompt_text)
    true_codes = [mini.encode(clip) for clip in recordings[1:]]

    def latents(codes: Sequence[torch.Tensor]) -> torch.Tensor:
        return mini.codec.quantizer.decode(torch.cat(list(codes), dim=1).T)

    def row(name: str, speeches: Sequence[ttsbook.Speech]) -> list[str]:
        clips = [speech.audio for speech in speeches]
        distance = frechet_distance(latents([speech.codes for speech in speeches]), latents(true_codes))
        return [name, error_of(texts, clips), quality_of(clips), f"{distance:.1f}"]

    rows = [row("The true codes", [mini.decode(codes) for codes in true_codes])]
    for steps in (1, 2, 10):
        remade = [mini.decode_with_flow(codes, voice, steps=steps, seed=seed) for seed, codes in enumerate(true_codes)]
        rows.append(row(f"steps={steps}", remade))
    print(markdown_table(["Acoustic codes", "Word error", "DNSMOS", "Fréchet distance"], rows))


# Fine-tuning

CORI = "en_GB-cori-high"


def record_cori(folder: Path, minutes: float) -> None:
    """Clips and transcripts, of WordNet lines that mini was not trained on."""
    folder.mkdir(parents=True)
    lines = script(wordnet_examples(Plan.wordnet, held_out=True), 1000, random.Random(1))
    lines = [line for line in lines if 6 <= len(line.split()) <= 25]
    seconds = 0.0
    for number, clip in enumerate(piper_clips(CORI, lines)):
        write_audio(folder / f"{number:03}.wav", clip, SAMPLE_RATE)
        (folder / f"{number:03}.txt").write_text(lines[number], encoding="utf-8")
        seconds += len(clip) / SAMPLE_RATE
        if seconds >= 60 * minutes:
            return


def finetune(args: argparse.Namespace) -> None:
    """Before is mini prompted with the same clip that the fine-tuned model has as its built-in voice."""
    if not (args.path / "clips").exists():
        record_cori(args.path / "clips", minutes=5)
    began = time.perf_counter()
    result = ttsbook.finetune(args.path / "clips", args.path / "cori", args.model, progress=False)
    print(f"{result.steps} steps, {time.perf_counter() - began:.0f} s in all\n")

    tuned: Any = ttsbook.load(result)
    texts = read_sentences(None, args.lines)
    references = list(piper_clips(CORI, texts))
    rows = []
    models = {"Before": (ttsbook.load(args.model), result.loss_before), "After": (tuned, result.loss_after)}
    for name, (tts, loss) in models.items():
        clips = speak(tts, texts, tuned.built_in_voice("cori"))
        distance = spectral_distance(clips, references)
        rows.append([name, f"{loss:.3f}", f"{distance:.2f}", error_of(texts, clips), f"{median_f0(clips):.0f}"])
    rows.append(["cori", "", "", error_of(texts, references), f"{median_f0(references):.0f}"])
    print(markdown_table(["", "Held-out loss", "Spectral distance (dB)", "Word error", "F0"], rows))


def main() -> None:
    """Print one table."""
    measurements = {"prompts": prompts, "policies": policies, "chapter": chapter, "flow": flow, "finetune": finetune}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--model", default="mini")
    parser.add_argument("--lines", type=int, default=40, help="everyday sentences (default: %(default)s)")
    parser.add_argument("--times", type=float, default=10, help="trained lengths, for policies (default: %(default)s)")
    args = parser.parse_args()
    if args.path is None and args.measurement != "flow":
        parser.error(f"{args.measurement} needs a path")

    warnings.filterwarnings("ignore", "the speech was cut short")  # that shows in the word error
    measurements[args.measurement](args)


if __name__ == "__main__":
    main()
