"""VoxCPM 0.5B and 1.5, and VoxCPM2."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ttsbook.models.voxcpm.model import VoxCPM

__all__ = ["VoxCPM"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line can read this family's record without importing torch.
    if name != "VoxCPM":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ttsbook.models.voxcpm.model import VoxCPM

    return VoxCPM
