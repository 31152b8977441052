"""Random histories of an output folder, each compared at every step with a simple model of it."""

import contextlib
import itertools
import json
import os
import random
import re
import shutil
import signal
import sys
from dataclasses import dataclass, field, replace

import pytest
import soundfile

from tapemill.commands import correct, forget
from tapemill.commands.check import problems
from tapemill.configs.errors import UsageError
from tapemill.store.folder import read_catalogue
from tapemill.store.report import write_report
from tests.support import full, redo, run_bare, run_directly, table
from tests.text.redaction.search import files_with

# Where each clip of the example starts, in seconds, and a word that is said in no other.
CLIPS = {
    0: "office",
    8: "fishing",
    12: "boxes",
    16: "lighthouse",
    28: "breakfast",
    32: "bicycles",
    44: "tomorrow",
}
DEFAULTS = {"align.median_width": 7, "export.script": "auto"}
VALUES = {"align.median_width": [3, 5], "export.script": ["simplified", "traditional"]}
FOLDERS = ("a", "b")
STEPS = 14

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks")


@dataclass(eq=False)
class Expected:
    """One recording, as the folder should have it."""

    word: str  # that is said in it
    path: str
    options: dict
    kept: dict = field(default_factory=dict)
    mark: str | None = None  # a word that only its correction has
    marks: tuple = ()  # those of all its corrections so far
    has_file: bool = True
    has_rows: bool = True
    forgotten: bool = False


class History:
    def __init__(self, seed, folder, speech):
        self.chance, self.folder, self.speech = random.Random(seed), folder, speech
        self.archive, self.out, self.copy = folder / "archive", folder / "out", folder / "copy"
        self.unused, self.numbers = list(CLIPS.items()), itertools.count()
        self.recordings, self.secrets, self.published, self.log = [], [], False, []
        self.options = {name: {} for name in FOLDERS}  # for new recordings
        for name in FOLDERS:
            (self.archive / name).mkdir(parents=True)
            (self.archive / name / "notes.txt").touch()
            self.add(f"{name}/first.wav")
        shutil.copy(self.archive / "a/first.wav", self.archive / "b/last.wav")
        self.recordings.append(replace(self.recordings[0], path="b/last.wav", options={}))
        run_directly(self.archive, folder, formats="txt,json", language="en")
        write_report(self.out)

    # What happens to the files. A run follows each.

    def add(self, path=None):
        if self.unused:
            (start, word), path = self.unused.pop(), path or self.new_path()
            samples = self.speech["morning"][start * 16000 :][:64_000]
            soundfile.write(self.archive / path, samples, 16000)
            self.recordings.append(Expected(word, path, dict(self.options[path[0]])))

    def rename(self):
        each = self.pick(forgotten=None)
        each.path = self.move(each.path, self.new_path())

    def rotate(self):
        """A new recording takes the name of one that has moved."""
        each = self.pick(forgotten=None)
        old, each.path = each.path, self.move(each.path, self.new_path())
        self.add(old)

    def swap(self):
        first, second = self.pick(forgotten=None), self.pick(forgotten=None)
        if first is not second:
            self.move(first.path, "spare")
            self.move(second.path, first.path)
            self.move("spare", second.path)
            first.path, second.path = second.path, first.path

    def replace(self):
        """Another recording is saved over a corrected or a forgotten one."""
        each = self.pick(forgotten=None)
        if self.unused and (each.mark or each.forgotten):
            each.has_file = each.has_rows = False
            self.add(each.path)
            if not each.forgotten:
                self.recordings[-1].options = dict(each.options)

    def duplicate(self):
        twins = self.twins(each := self.pick())
        if all(twin.has_file for twin in twins):  # or the copy would be one of them, moved
            shutil.copy(self.archive / each.path, self.archive / (path := self.new_path()))
            original = next((twin for twin in twins if twin.mark or twin.kept), None)
            copy = Expected(each.word, path, dict(self.options[path[0]]))
            if original:
                copy.kept, copy.mark = dict(original.kept), original.mark
                copy.marks = (original.mark,) if original.mark else ()
            self.recordings.append(copy)

    def delete(self):
        if len(self.live()) > 1:
            (self.archive / (each := self.pick()).path).unlink()
            each.has_file = False

    # Commands

    def run(self):
        prune = self.chance.random() < 0.5
        self.command(lambda: run_bare(self.archive, self.folder, prune=prune))
        for each in self.recordings:
            each.has_rows &= each.has_file or not prune

    def run_with_flags(self):
        key, names = self.chance.choice(list(VALUES)), self.chance.choice(["a", "b", "ab"])
        value = self.chance.choice([*VALUES[key], None])
        only = self.chance.choice([None, None, "new"])
        flags = {"settings": {key: value}} if value else {"reset": key}
        place = self.archive / names if len(names) == 1 else self.archive
        self.command(lambda: run_bare(place, self.folder, only=only, **flags))
        listed = [each.options for each in self.live() if each.path[0] in names and not only]
        for options in (*listed, *(self.options[name] for name in names)):
            options[key] = value or DEFAULTS[key]

    def redo(self):
        each, key = self.pick(), "align.median_width"
        undo = bool(each.kept) and self.chance.random() < 0.5
        flags = {} if undo else {key: self.chance.choice([9, 11])}
        self.command(lambda: redo(self.folder, [each.path], flags, undo), finish=True)
        each.kept = flags

    def correct(self):
        each, mark = self.pick(), f"Zq{chr(97 + next(self.numbers) % 26)}{len(self.log) * 'x'}z"
        text = re.sub(r" Zq\w+", "", self.rows()[each.path]["text"])
        (file := self.folder / "fixed.txt").write_text(f"{text} {mark}")
        self.command(lambda: correct.correct(self.out, each.path, file))
        each.mark, each.marks = mark, (*each.marks, mark)

    def undo(self):
        if corrected := [each for each in self.live() if each.mark]:
            each = self.chance.choice(corrected)
            self.command(lambda: correct.undo(self.out, each.path))
            assert files_with(each.mark, self.out / "undone") or each.mark in self.secrets
            each.mark = None

    def redact(self):
        each = self.pick()
        self.secrets.append(secret := self.chance.choice([each.word, each.mark or each.word]))
        (file := self.folder / f"secret{len(self.secrets)}").write_text(secret)
        self.command(
            lambda: run_bare(self.archive, self.folder, redact=file),
            is_done=lambda: str(file) in read_catalogue(self.out).folder.redact,
        )

    def save_a_secret(self):
        """Somebody saves a file that they had opened before the redaction."""
        if self.secrets:
            file = self.out / "transcripts" / f"{self.pick().path}.txt"
            file.write_text(f"It is {self.secrets[0]}.")
            self.run()
            assert file.read_text() == "It is [REDACTED]."
            assert not files_with(self.secrets[0], self.out, self.copy)
            file.unlink()
            self.run()

    def forget(self):
        each = self.chance.choice([each for each in self.recordings if not each.forgotten])
        if len(self.live()) > 1:
            namesakes = [other for other in self.recordings if other.path == each.path]
            self.command(
                lambda: forget.forget(self.out, [each.path]),
                is_done=lambda: any(
                    record.state == "forgotten"
                    for record in read_catalogue(self.out).records.values()
                    if record.path == each.path and len(namesakes) == 1
                ),
            )
            twins = (twin for own in namesakes for twin in self.twins(own))
            gone = [twin for twin in twins if not (twin.has_file or twin.has_rows or twin.mark)]
            for other in (*namesakes, *gone):
                other.forgotten, other.has_rows, other.mark, other.kept = True, False, None, {}

    def publish(self):
        self.command(lambda: run_bare(self.archive, self.folder, publish=self.copy))
        self.published = True

    def step(self):
        on_files = [self.add, self.rename, self.rotate, self.swap, self.replace, self.duplicate]
        commands = [self.run, self.run_with_flags, self.redo, self.correct, self.correct, self.undo]
        commands += [
            self.run_with_flags,
            self.redact,
            self.save_a_secret,
            self.forget,
            self.publish,
        ]
        action = self.chance.choice([*on_files, self.delete, *commands])
        self.log.append(action.__name__)
        action()
        if action not in commands:
            self.run()
        self.compare()

    def command(self, call, is_done=lambda: False, finish=False):
        """Runs a command. Half of the time it is killed, and then repeated or left to a run."""
        if self.chance.random() < 0.5:
            call()
            return
        if not is_killed(call, self.folder, int(2 ** self.chance.uniform(0, 7.5))):
            return
        self.log.append("killed")
        if not problems(self.out):
            self.compare_copies()
        if is_done():
            run_bare(self.archive, self.folder)
            return
        with contextlib.suppress(UsageError):  # an undo that had got far enough is refused
            call()
        if finish:
            run_bare(self.archive, self.folder)

    # Comparing

    def compare(self):
        rows, wanted = self.rows(), {each.path: each for each in self.recordings if each.has_rows}
        assert sorted(rows) == sorted(wanted)
        for path, each in wanted.items():
            text, settings = rows[path]["text"], json.loads(rows[path]["settings"])
            words = [word for word in (each.word, each.mark) if word and word not in self.secrets]
            assert re.findall("|".join([*CLIPS.values(), r"Zq\w+"]), text) == words, path
            assert {key: settings[key] for key in DEFAULTS} == DEFAULTS | each.options | each.kept
            assert (self.out / f"transcripts/{path}.txt").read_text().split() == text.split()
        written = {str(f.relative_to(self.out)) for f in self.out.glob("transcripts/**/*.*")}
        assert written == {f"transcripts/{p}.{kind}" for p in wanted for kind in ("txt", "json")}
        assert len(list(self.out.glob("report/recordings/*/*"))) == len(wanted)
        self.compare_copies()
        words = {word for each in self.recordings for word in (each.word, *each.marks)}
        kept = {
            w for each in self.recordings if not each.forgotten for w in (each.word, *each.marks)
        }
        if removed := sorted(words - kept) + self.secrets:
            assert files_with("|".join(removed), self.out, self.folder / "cache", self.copy) == []
        assert problems(self.out) == []

    def compare_copies(self):
        if self.published:
            for name in ("recordings", "words"):
                assert table(self.copy, name) == table(self.out, name)
            assert transcripts(self.copy) == transcripts(self.out)

    def rows(self):
        return {row["path"]: row for row in table(self.out, "recordings")}

    def live(self, forgotten=False):
        present = (each for each in self.recordings if each.has_file)
        return [each for each in present if forgotten is None or not each.forgotten]

    def pick(self, forgotten=False):
        return self.chance.choice(self.live(forgotten))

    def twins(self, recording):
        return [each for each in self.recordings if each.word == recording.word]

    def new_path(self):
        return f"{self.chance.choice(FOLDERS)}/{next(self.numbers)}.wav"

    def move(self, old, new):
        (self.archive / old).rename(self.archive / new)
        return new


def transcripts(folder):
    files = (file for file in (folder / "transcripts").rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


def is_killed(call, folder, countdown):
    """Makes the call in a child process, which dies at the numbered change to a file."""
    calls = itertools.count(1)

    def audit(event, arguments):
        is_write = event == "open" and "w" in str(arguments[1])
        is_change = is_write or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        if is_change and str(arguments[0]).startswith(str(folder)) and next(calls) == countdown:
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        sys.addaudithook(audit)
        try:
            call()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


@pytest.mark.parametrize("seed", [0, 1, *full(*range(2, 40))])
def test_the_folder_holds_what_it_should_and_no_byte_of_what_was_removed(
    speech, tmp_path, seed, monkeypatch
):
    monkeypatch.setattr("tapemill.store.tables.layout.GRACE_SECONDS", 0)
    history = History(seed, tmp_path, speech)
    try:
        for _ in range(STEPS if seed < 2 else 3 * STEPS):
            history.step()
    finally:
        print(*history.log)
