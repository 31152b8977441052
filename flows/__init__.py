"""The Prefect flow and the private server that it runs against."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tapemill.flows.archive import transcribe_archive

__all__ = ["transcribe_archive"]


def __getattr__(name: str) -> Any:
    """Importing Prefect takes seconds, which the server spends starting."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tapemill.flows import archive

    return getattr(archive, name)
