"""Voice activity detection: with pyannote's segmentation, by energy, or with Silero."""
