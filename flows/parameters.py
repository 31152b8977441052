"""The parameters of the archive flow. Importing this module loads neither Prefect nor a stage."""

import importlib.util
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import find_config, load_settings, overrides
from tapemill.configs.options import FOLDER_KEYS, Options
from tapemill.configs.settings import Settings
from tapemill.inputs.paths import output_folder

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

    def for_prefect(self) -> dict[str, Any]:
        return asdict(self)

    def command(self) -> Options:
        """Returns the options that the user named."""
        config = None if self.config is None else str(find_config(self.config))
        return Options.of_command(config, overrides(self.settings))

    def load_settings(self) -> Settings:
        """Returns those settings, with those that the folder remembers for itself."""
        from tapemill.store.folder import folder_options

        earlier = folder_options(output_folder(self.output))
        remembered = earlier.then(self.command().only(FOLDER_KEYS)).values(FOLDER_KEYS)
        settings = load_settings(self.config, remembered | overrides(self.settings))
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
