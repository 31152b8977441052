"""Whisper: checkpoints, the tokenizer, the engines, decoding and alignment."""
