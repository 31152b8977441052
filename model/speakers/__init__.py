"""Speaker diarization: segmentation, pieces of one voice, their embeddings, and clustering."""
