"""Static pages about an output folder, which work from disk with no network."""

from tapemill.store.report.site import is_behind, write_report

__all__ = ["is_behind", "write_report"]
