"""Widgets for hearing speech, and for seeing how it was made."""

from ttsbook.ui._attention import attention
from ttsbook.ui._cache import cache_view
from ttsbook.ui._compare import compare
from ttsbook.ui._player import play
from ttsbook.ui._recording import Recording, record
from ttsbook.ui._rope import rope_view
from ttsbook.ui._sampling import sampling_lab
from ttsbook.ui._studio import studio
from ttsbook.ui._tokens import tokens
from ttsbook.ui._view import View
from ttsbook.ui._vocoder import vocoder_lab

__all__ = [
    "Recording",
    "View",
    "attention",
    "cache_view",
    "compare",
    "play",
    "record",
    "rope_view",
    "sampling_lab",
    "studio",
    "tokens",
    "vocoder_lab",
]
