"""The contract that every stage fulfils. The runner derives everything else from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from tapemill.configs.settings import Settings
from tapemill.runtime.storage import Storage
from tapemill.threads import Pool
from tapemill.types import Recording, Window

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext

Item = TypeVar("Item", Recording, Window)
Result = TypeVar("Result")

AnyItem: TypeAlias = Recording | Window
AnyStage: TypeAlias = "Stage[Any, Any]"


class Stage(Generic[Item, Result]):
    """A step from some results to another one, for each recording or each window.

    A stage sets the attributes and implements `compute`. The rest have defaults that suit most.
    """

    name: str  # in flags, tasks and `runs`. Several stages may share one
    version: int = 1  # raise it when the same inputs give another result
    unit: type[Item]
    needs: Sequence[AnyStage] = ()  # the stages whose results it reads
    settings: tuple[str, ...] = ()  # each `section.key` whose value goes into its key
    storage: Storage[Result] | None = None  # None for a result that is not worth keeping
    reads: tuple[Storage[Any], ...] = ()  # attachments of earlier results
    byproducts: tuple[AnyStage, ...] = ()  # the stages whose results it can compute on the way

    def compute(
        self, context: RunContext, items: Sequence[Item], results: Results[Item, Result]
    ) -> None:
        """Computes the results of these items, and hands each to `results` as it is ready."""
        raise NotImplementedError

    def fingerprint(self, context: RunContext, item: Item) -> object:
        """Returns what else decides the result, such as a digest of weights. It runs no model."""
        return None

    def check(self, context: RunContext, settings: Settings) -> None:
        """Refuses settings that the stage cannot follow. It is called before any work."""

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        """Says whether the recording's settings call for this stage."""
        return True

    def select(self, context: RunContext, item: Item) -> Sequence[Item]:
        """Returns what to compute for `item`. The runner asks again until nothing is missing."""
        return [item] if isinstance(item, Window) else context.channels(item)

    def inputs(self, context: RunContext, need: AnyStage, items: Sequence[Item]) -> Sequence[Item]:
        """Returns the items that `need` must have results for, before these can be computed."""
        return items

    def output_key(self, context: RunContext, item: Any) -> object:
        """Returns what stands for this stage in later keys: its key, or a part of its result."""
        own = item if isinstance(item, self.unit) else item.recording
        return str(context.key(self, own)) if self.enabled(context, item.recording) else None


class SourceStage(Stage[Recording, Result]):
    """The first stage, which alone reads the recordings' files."""

    def identify(self, context: RunContext, recordings: Sequence[Recording]) -> list[Recording]:
        """Returns the recordings with their content hashes. One that cannot be read is failed."""
        raise NotImplementedError

    def seconds(self, context: RunContext, recording: Recording) -> float:
        """Returns the recording's length. It raises a LostSourceError if its file is gone."""
        raise NotImplementedError


class WindowMaker(Stage[Item, Result]):
    """A stage whose results send windows through the window stages."""

    def windows(self, context: RunContext, item: Item) -> Sequence[Window]:
        raise NotImplementedError


class Results(Protocol[Item, Result]):  # type: ignore[misc]
    """Takes a stage's results. It may be called from any thread."""

    def put(self, item: Item, result: Result) -> None:
        """Stores and counts one result."""

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        limit: int = 0,
        pool: Pool | None = None,
    ) -> None:
        """Puts `work(item)` for each item, as `RunContext.map` runs it.

        A RecordingError fails that item's recording, and the other items go on.
        """

    def put_byproduct(
        self, stage: AnyStage, item: Item, work: Callable[[], Any], lanes: int
    ) -> None:
        """Puts `work()` as another stage's result, if the run wants it, on one of `lanes`."""


class KeyPendingError(Exception):
    """A key depends on a result that is not in the cache yet, such as the detected language."""
