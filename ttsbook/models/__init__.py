"""One folder for each family of models, and the registry that lists them."""

from importlib import import_module

from ttsbook.models.registry import Family, Listing, register

__all__ = ["Family", "Listing", "register"]

for _folder in ("tiny", "mini", "qwen3", "fish", "cosyvoice", "voxcpm", "minicpmo"):
    for _record in vars(import_module(f"ttsbook.models.{_folder}.record")).values():
        if isinstance(_record, Family):  # versions of one family share its folder
            register(_record)
