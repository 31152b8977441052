"""Turn an archive of recordings into Parquet transcripts with Whisper."""
