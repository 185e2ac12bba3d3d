"""The book of streaming text-to-speech that is also the engine."""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ttsbook.api import load
    from ttsbook.speech import Chunk, Speech
    from ttsbook.voice import Voice

__all__ = ["Chunk", "Speech", "Voice", "load"]


def __getattr__(name: str) -> Any:
    # Lazy, because nbdev imports this package to export it, which must work while a module is broken.
    if name not in __all__:
        raise AttributeError(f"module 'ttsbook' has no attribute {name!r}")
    return getattr(import_module({"load": "ttsbook.api", "Voice": "ttsbook.voice"}.get(name, "ttsbook.speech")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
