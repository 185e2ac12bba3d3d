"""The book of streaming text-to-speech that is also the engine."""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ttsbook.api import load, load_codec
    from ttsbook.evaluation.sweep import sweep
    from ttsbook.evaluation.transcription import transcribe, word_error
    from ttsbook.narration.narrate import narrate
    from ttsbook.speech import Chunk, Speech
    from ttsbook.text.preview import normalize
    from ttsbook.train.finetune import finetune
    from ttsbook.voice import Voice

__all__ = [
    "Chunk",
    "Speech",
    "Voice",
    "finetune",
    "load",
    "load_codec",
    "narrate",
    "normalize",
    "sweep",
    "transcribe",
    "word_error",
]

_MODULES = {
    "Chunk": "ttsbook.speech",
    "Speech": "ttsbook.speech",
    "Voice": "ttsbook.voice",
    "finetune": "ttsbook.train.finetune",
    "load": "ttsbook.api",
    "load_codec": "ttsbook.api",
    "narrate": "ttsbook.narration.narrate",
    "normalize": "ttsbook.text.preview",
    "sweep": "ttsbook.evaluation.sweep",
    "transcribe": "ttsbook.evaluation.transcription",
    "word_error": "ttsbook.evaluation.transcription",
}


def __getattr__(name: str) -> Any:
    # Lazy, because nbdev imports this package to export it, which must work while a module is broken.
    if name not in _MODULES:
        raise AttributeError(f"module 'ttsbook' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
