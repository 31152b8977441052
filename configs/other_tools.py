"""Says what takes the place of an option of faster-whisper, WhisperX or whisper."""

import re

# By the other tool's names. A flag in braces is spelled as a keyword for a Python caller.
_ADVICE = {
    "hotwords": "Put the words in a file, one on each line, and give it as {glossary}.",
    "initial_prompt": "Use {prompt}.",
    "vad_filter": "Silence is always skipped. The setting vad.method can be none.",
    "vad_method": "Use the setting vad.method: pyannote, energy, silero or none.",
    "vad_parameters vad_options vad_onset vad_offset vad_threshold": (
        "See the settings vad.margin_db, vad.padding and vad.min_silence."
    ),
    "min_silence_duration_ms vad_min_silence_duration_ms": (
        "Use the setting vad.min_silence, in seconds."
    ),
    "speech_pad_ms vad_speech_pad_ms": "Use the setting vad.padding, in seconds.",
    "compute_type fp16": "Use {precision}: int8, float16 or float32.",
    "hf_token use_auth_token auth_token token": (
        "No token is needed, not even for {diarize}. For a private model, set HF_TOKEN."
    ),
    "device device_index": "Use {engine}: cpu, or mlx for a GPU.",
    "cpu_threads num_workers": "Use {threads}.",
    "model_size_or_path whisper_arch model_name model_directory": "Use {model}.",
    "download_root model_dir": "Models are kept in Hugging Face's cache. Set HF_HOME to move it.",
    "local_files_only model_cache_only": "A model that is on disk needs no network.",
    "chunk_length chunk_size": "Use the setting windows.max_seconds.",
    "multilingual": "A switch of language is followed. See the setting decode.language_scope.",
    "log_prob_threshold": "Use the setting decode.logprob_threshold.",
    "repetition_penalty no_repeat_ngram_size": (
        "Loops are found and cut. See the setting decode.compression_ratio_threshold."
    ),
    "word_timestamps align_model no_align": "Words are timed by default. See align.enabled.",
    "num_speakers min_speakers max_speakers": "Use {speakers}, with a number or a range (2-5).",
    "diarize_model": "See the settings speakers.segmentation_model and speakers.embedding_model.",
    "output_format": "Use {formats}.",
    "output_dir": "Use -o, or the argument `output` in Python.",
    "clip_timestamps": "Use the setting vad.clips.",
    "max_line_width": "Use the setting subtitles.line_length.",
    "max_line_count": "Use the setting subtitles.lines.",
    "condition_on_previous_text": "Windows are always decoded independently. See {glossary}.",
    "batched": "Decoding is always batched. See {batch_size}.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def counterpart(option: str, as_keyword: bool = False) -> str | None:
    """Returns advice for an option such as `--compute-type` or `compute_type`, if it is known."""
    advice = _BY_NAME.get(option.partition("=")[0].strip("-").replace("-", "_").lower())
    return advice and re.sub(
        r"\{(\w+)\}",
        lambda flag: f"{flag[1]}=" if as_keyword else f"--{flag[1].replace('_', '-')}",
        advice,
    )
