"""What several test modules do."""

import contextlib
import difflib
import functools
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pytest
from typer.testing import CliRunner

from tapemill.archive.dry_run import dry_run
from tapemill.archive.run import run_archive
from tapemill.cli.app import app, execute
from tapemill.commands.redo import keep_flags, passing_flags
from tapemill.configs.loading import load_settings, overrides
from tapemill.configs.result_keys import ResultKeys
from tapemill.configs.settings import DecodeSettings
from tapemill.flows.parameters import FlowParameters
from tapemill.inputs.paths import to_location
from tapemill.model.whisper.decoding.batch import decode
from tapemill.model.whisper.decoding.slots import DecodingRequest
from tapemill.model.whisper.mel import log_mel
from tapemill.stages.pipeline import graph
from tapemill.store.folder import read_catalogue
from tapemill.store.tables.folder import OutputFolder, peek_entries
from tapemill.store.tables.rows import RecordingRow, SegmentRow, Transcript, WordRow
from tapemill.text.words import split_text, term


def full(*cases):
    """Marks cases of a parametrised test for `make test-full`. A tuple is several arguments."""
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.full)
        for case in cases
    ]


def encode(engine, samples):
    mel = log_mel(samples, engine.checkpoint.shapes.n_mels)
    return engine.map(engine.encode, [mel])[0]


def on_engine(engine, work):
    return engine.map(lambda _: work(), [None])[0]


def decode_all(engine, features, language="en", draft=None, **settings):
    """Returns (DecodingResult, DecodingCounts) for each key of `features`.

    `draft` is a pair of an engine and its own features.
    """
    draft_engine, draft_features = draft or (None, None)
    results = {}
    requests = [
        DecodingRequest(
            key,
            30,
            lambda _: language,
            settings.get("prompt", ""),
            lambda which, k=key: (features if which is engine else draft_features)[k],
            lambda *result, k=key: results.update({k: result[:2]}),
        )
        for key in features
    ]
    decode(engine, requests, DecodeSettings(**settings), draft_engine)
    return results


def parameters_for(folder, from_stage=None, until_stage=None, config=None, **given):
    """The parameters of a run with whisper-tiny and folder/cache, unless `given` says otherwise."""
    flags = overrides(**{"model": "tiny", "cache": folder / "cache"} | given)
    config = config and str(config)
    return FlowParameters([], str(folder / "out"), config, flags, from_stage, until_stage)


def context_for(folder, *stages, before=None, dry_run=False, **given):
    """That run's context. `before(stage_name, items)` is called at the start of each task."""

    def run_task(stage, items, work):
        if before:
            before(stage.name, items)
        work()

    return parameters_for(folder, *stages, **given).context(run_task=run_task, dry_run=dry_run)


def run_directly(inputs, folder, *stages, before=None, **given):
    """Runs into folder/out without Prefect. The other arguments are those of `context_for`."""
    command = parameters_for(folder, *stages, **given).command()
    with context_for(folder, *stages, before=before, **given) as context:
        return run_archive(context, locations(inputs), folder / "out", command)


def run_bare(inputs, folder, *stages, **given):
    """Runs with no flags but those given."""
    return run_directly(inputs, folder, *stages, **{"model": None, "cache": None} | given)


def plans(inputs, folder, *stages, **given):
    """What --dry-run plans for each pending recording."""
    command, entries = (
        parameters_for(folder, *stages, **given).command(),
        peek_entries(folder / "out"),
    )
    with context_for(folder, *stages, dry_run=True, **given) as context:
        catalogue = read_catalogue(folder / "out", entries)
        return list(dry_run(context, locations(inputs), command, catalogue, entries)[1])


def planned(inputs, folder, *stages, **given):
    """The stages that --dry-run names for any recording, in order."""
    named = {name for each in plans(inputs, folder, *stages, **given) for name in each.stages}
    return [name for name in graph().names if name in named]


def redo(folder, patterns, flags, undo=False):
    """Does what `tapemill redo` does, without Prefect. `flags` are by `section.key`."""
    found = keep_flags(folder / "out", patterns, flags, undo)
    if found.sources and set(flags) != {"export.redact"}:
        return run_bare(list(found.sources), folder, settings=passing_flags(flags))
    return None


def locations(inputs):
    return list(map(to_location, inputs if isinstance(inputs, list) else [inputs]))


def result_key(**given):
    """Returns the key that some content would get with these arguments of `load_settings`."""
    return ResultKeys(load_settings(**given)).current("0" * 32)


def computed(summary):
    return {stage.stage: stage.computed for stage in summary.stages if stage.computed}


@functools.cache
def _database():
    return duckdb.connect(config={"threads": 1, "enable_external_file_cache": False})


def table(out, name):
    """Its rows, as DuckDB reads them."""
    with _database().cursor() as database:
        return database.read_parquet(f"{out}/{name}/*.parquet").to_arrow_table().to_pylist()


def rows(out, ignore=()):
    """Every row that says something of a recording, without what tells one run from another."""
    dropped = {"run_id", "processed_at", *ignore}
    return {
        name: sorted(
            ({k: v for k, v in row.items() if k not in dropped} for row in table(out, name)),
            key=lambda row: row["path"],
        )
        for name in ("recordings", "segments", "words", "regions", "turns")
    }


def word_errors(truth, text):
    """The share of words that are wrong, missing or added."""
    wanted, found = ([term(word) for word in each.split()] for each in (truth, text))
    changes = difflib.SequenceMatcher(None, wanted, found, autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal") / len(wanted)


def command(*words):
    return [sys.executable, "-m", "tapemill", *map(str, words)]


def said(*words):
    """Runs a command in this process. Returns its exit status and its standard output."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.exit_code, result.stdout


def by_path(folder):
    return {row["path"]: row for row in table(folder / "out", "recordings")}


def setting(folder, key):
    """One of the settings that each recording's rows were made with, by path."""
    return {path: json.loads(row["settings"])[key] for path, row in by_path(folder).items()}


def tapemill(*words, **options):
    """Runs a command line: in this process, unless it has `options` for one of its own."""
    if options:
        run = functools.partial(subprocess.run, capture_output=True, text=True, timeout=600)
        return run(command(*words), **options)
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        execute(list(map(str, words)))
    return subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), errors.getvalue())


def transcript(path, *segments, language="en", timed=True, **columns):
    """Makes up a recording's rows. A segment is a text, or a text with its speaker and channel.

    Word N of the recording starts at N seconds, and lasts half a second.
    """
    own, made, words, time = {"path": path, "result_key": "k"}, [], [], 0
    scores = dict.fromkeys(["avg_logprob", "no_speech_prob", "compression_ratio", "temperature"], 0)
    for number, segment in enumerate(segments):
        text, speaker, channel = (
            (*segment, 0)[:3] if isinstance(segment, tuple) else (segment, None, 0)
        )
        place = own | {"channel": channel, "speaker": speaker, "segment": number}
        for start, word in enumerate(map(str.strip, split_text(text)), first := time):
            spoken = {
                "word": word,
                "term": term(word),
                "start_time": start,
                "end_time": start + 0.5,
            }
            words.append(WordRow(**place, **spoken, word_index=start, probability=0.9))
            time += 1
        times = {"start_time": first, "end_time": time - 0.5}
        made.append(SegmentRow(**place, **scores, **times, text=text, language=language, tokens=()))
    row = dict.fromkeys(["model", "run_id", "tapemill_version"], "x") | {"source": f"/{path}"}
    row |= {"settings": "{}", "status": "ok", "duration": time + 1, "language": language}
    return Transcript(
        RecordingRow(**own, **row | columns, processed_at=datetime.now(UTC)),
        tuple(sorted(made, key=lambda each: each.channel)),
        tuple(sorted(words, key=lambda each: each.channel)) if timed else (),
    )


def folder_of(out, *transcripts):
    with OutputFolder(out) as folder:
        folder.commit(transcripts)
    return out


def paths(folder, name="recordings"):
    return sorted({row["path"] for row in table(folder / "out", name)})


def places(folder):
    """The flags that make the command do what `run_directly` does."""
    return "-o", folder / "out", "--cache", folder / "cache", "--model", "tiny"
