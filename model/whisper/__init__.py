"""Whisper: checkpoints, the tokenizer, its two engines, decoding and alignment."""
