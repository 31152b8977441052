"""The parameters of the archive flow. Importing this module loads neither Prefect nor a stage."""

import importlib.util
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import Settings

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext


@dataclass(frozen=True)
class FlowParameters:
    """Files are named here, not read, so that each scheduled run reads them anew."""

    inputs: list[str]
    output: str
    config: str | None
    settings: dict[str, Any]
    from_stage: str | None
    until_stage: str | None
    is_redo: bool = False

    def for_prefect(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "is_redo"}

    def load_settings(self) -> Settings:
        settings = load_settings(self.config, self.settings)
        check_extras(settings)
        return settings

    def context(self, settings: Settings | None = None, **options: Any) -> "RunContext":
        """Returns the context of a run. The `options` are those of `RunContext.create`."""
        from tapemill.runtime.context import RunContext
        from tapemill.stages.pipeline import graph

        chosen = settings or self.load_settings()
        return RunContext.create(graph(), chosen, self.from_stage, self.until_stage, **options)


def check_extras(settings: Settings) -> None:
    if settings.run.dask and not importlib.util.find_spec("prefect_dask"):
        raise UsageError(
            "--dask (run.dask) needs prefect-dask. Install tapemill with its `dask` extra.",
            setting="run.dask",
        )
