from tapemill.store.tables.schemas import TABLES, format_version

VERSION_1 = {
    "recordings": """path result_key source size mtime_ns content_hash status error retry flags
        duration speech_seconds codec sample_rate channels language language_probability text model
        settings metadata run_id processed_at tapemill_version""",
    "segments": """path result_key channel speaker segment start_time end_time text language tokens
        avg_logprob no_speech_prob compression_ratio temperature flags""",
    "words": """path result_key channel speaker segment word_index start_time end_time word term
        probability""",
    "regions": "path result_key channel start_time end_time kind",
    "runs": """run_id started_at stage computed reused seconds tokens target_passes drafted_tokens
        accepted_tokens fallbacks""",
}
VERSION_2 = VERSION_1 | {"recordings": VERSION_1["recordings"] + " confidence"}
VERSION_3 = VERSION_2 | {
    "turns": "path result_key channel speaker start_time end_time",
    "runs": VERSION_2["runs"] + " ended_at outcome",
}
VERSION_4 = VERSION_3 | {
    "segments": VERSION_3["segments"] + " model",
    "runs": VERSION_3["runs"] + " model audio_seconds compile_seconds",
}


def test_columns_change_only_with_the_format_version():
    assert format_version() == 4
    assert {table.name: table.schema.names for table in TABLES} == {
        table: names.split() for table, names in VERSION_4.items()
    }
