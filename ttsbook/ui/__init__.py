"""Widgets for hearing speech, and for seeing how it was made."""

from ttsbook.ui.attention_viewer import attention
from ttsbook.ui.cache_viewer import cache_view
from ttsbook.ui.comparison import compare
from ttsbook.ui.diagrams import diagram
from ttsbook.ui.player import play
from ttsbook.ui.recording import Recording, record
from ttsbook.ui.rope_viewer import rope_view
from ttsbook.ui.sampling_viewer import sampling_lab
from ttsbook.ui.studio_widget import studio
from ttsbook.ui.talk_widget import talk
from ttsbook.ui.token_viewer import tokens
from ttsbook.ui.view import View
from ttsbook.ui.vocoder_viewer import vocoder_lab

__all__ = [
    "Recording",
    "View",
    "attention",
    "cache_view",
    "compare",
    "diagram",
    "play",
    "record",
    "rope_view",
    "sampling_lab",
    "studio",
    "talk",
    "tokens",
    "vocoder_lab",
]
