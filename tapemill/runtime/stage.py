"""The contract that every stage fulfils. The runner derives everything else from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from tapemill.configs.settings import Settings
from tapemill.model.whisper.engine import DecoderSlot
from tapemill.runtime.storage import Storage
from tapemill.types import Recording, Window

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext

Item = TypeVar("Item", Recording, Window)
Result = TypeVar("Result")

AnyItem: TypeAlias = Recording | Window
AnyStage: TypeAlias = "Stage[Any, Any]"


class KeyPendingError(Exception):
    """A key depends on a result that is not in the cache yet, such as the detected language."""


class Results(Protocol[Item, Result]):  # type: ignore[misc]
    """Takes a stage's results. It may be called from any thread."""

    def put(self, item: Item, result: Result) -> None:
        """Stores and counts one result."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], limit: int = 0) -> None:
        """Puts `work(item)` for each item, on all threads or at most `limit` of them.

        A RecordingError fails that item's recording, and the other items go on.
        """

    def put_byproduct(self, name: str, window: Window, slot: DecoderSlot) -> None:
        """Computes another stage's result while the slot holds the window, if the run wants it."""


class Stage(Protocol[Item, Result]):
    """A step from some results to another one, for each recording or each window.

    A stage sets the attributes, implements `compute`, and overrides the rest where it must.
    """

    name: str
    version: int  # raise it when the same inputs give another result; the sink has no key
    unit: type[Item]
    needs: tuple[AnyStage, ...] = ()  # the stages whose results it reads
    settings: tuple[str, ...] = ()  # each `section.key` whose value goes into its key
    storage: Storage[Result] | None  # None for the sink, whose results go to the output
    attachments: tuple[Storage[Any], ...] = ()  # further entries that it writes under its key
    reads: tuple[Storage[Any], ...] = ()  # the attachments of earlier stages that it reads
    byproducts: tuple[str, ...] = ()  # the stages whose results it can compute on the way
    progress_share: float = 0  # roughly its part of a window's time
    optional: bool = False  # it is off by default, so a run that did not use it does not list it
    on_engine: bool = True  # its windows go to the engine's threads, of which MLX has only one

    def compute(
        self, context: RunContext, items: Sequence[Item], results: Results[Item, Result]
    ) -> None:
        """Computes the results of these items, and hands each to `results` as it is ready."""

    def fingerprint(self, context: RunContext, item: Item) -> object:
        """Returns what else decides the result, such as a digest of weights. It runs no model."""
        return None

    def check(self, context: RunContext, settings: Settings) -> None:
        """Refuses settings that the stage cannot follow. It is called before any work."""
        return

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        """Says whether the recording's settings call for this stage."""
        return True

    def select(self, context: RunContext, item: Item) -> Sequence[Item]:
        """Returns the items to compute for `item`: a window itself, or a recording's channels.

        The list may grow as results arrive. The runner asks again until nothing is missing.
        """
        return [item] if isinstance(item, Window) else context.channels(item)

    def inputs(self, context: RunContext, need: AnyStage, items: Sequence[Item]) -> Sequence[Item]:
        """Returns the items that `need` must have results for, before these can be computed."""
        return items

    def output_key(self, context: RunContext, item: Any) -> object:
        """Returns what stands for this stage in the keys of the stages that need it.

        That is normally its own key. A stage may return a part of its result instead, so that
        later results stay valid when other inputs lead to the same one.
        """
        own = item if isinstance(item, self.unit) else item.recording
        return str(context.key(self, own)) if self.enabled(context, item.recording) else None


class SourceStage(Stage[Recording, Result], Protocol[Result]):
    """The first stage, which alone reads the recordings' files."""

    def identify(self, context: RunContext, recordings: Sequence[Recording]) -> list[Recording]:
        """Returns the recordings with their content hashes. One that cannot be read is failed."""

    def seconds(self, context: RunContext, recording: Recording) -> float:
        """Returns the recording's length. It raises a LostSourceError if its file is gone."""


@runtime_checkable
class MakesWindows(Protocol):
    """A stage whose results send windows through the window stages."""

    def windows(self, context: RunContext, item: Any) -> Sequence[Window]: ...


@runtime_checkable
class WorksInSlot(Protocol):
    """A stage that can be a by-product, as it needs only a decoder slot that holds the window."""

    def from_slot(self, context: RunContext, window: Window, slot: DecoderSlot) -> Any: ...


@runtime_checkable
class FillsTable(Protocol):
    """A stage that has a table of its own. The sink asks it for the rows of each item."""

    table: str

    def rows(self, context: RunContext, item: Any) -> Iterable[object]: ...
