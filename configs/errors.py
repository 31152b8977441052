"""The errors that users see. Each message names the file or setting, the cause and the way out."""


class TapemillError(Exception):
    """Base of every error that tapemill raises on purpose."""


class UsageError(TapemillError):
    """A wrong argument or setting, found before any work. Exit status 2."""


class RunError(TapemillError):
    """The run cannot go on: a locked folder, a full disk, a model out of reach. Exit status 3."""


class BusyError(RunError):
    """Another run holds the output folder."""


class RecordingError(TapemillError):
    """One recording's content cannot be transcribed. It becomes a `failed` row."""


class SourceError(RecordingError):
    """One recording could not be read this time, whatever it holds. A later run tries again."""


NOT_THERE = "The file is not there. Check its name, or put it back."
