"""Finds a Whisper model on disk or on the Hub, and reads it."""

from tapemill.model.whisper.checkpoint.checkpoint import Checkpoint, load_checkpoint

__all__ = ["Checkpoint", "load_checkpoint"]
