"""Static pages about an output folder, which work from disk with no network."""

from tapemill.report.site import drop_pages, refresh_report, write_report

__all__ = ["drop_pages", "refresh_report", "write_report"]
