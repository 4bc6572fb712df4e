"""Model files: one safetensors file, with the model described in JSON in its metadata."""

from ocbook.applied.storage.files import load, save

__all__ = ["load", "save"]
