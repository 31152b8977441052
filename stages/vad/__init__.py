"""Voice activity detection, by energy or with Silero."""
