"""An HTTP and WebSocket server that speaks, with OpenAI's interface. It needs the extra `serve`."""

from ttsbook.server.app import create_app
from ttsbook.server.service import Limits

__all__ = ["Limits", "create_app"]
