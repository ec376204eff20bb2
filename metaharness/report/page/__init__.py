"""The report: one HTML file that needs no network, or the same page served while a run goes on.

The page's own code is in `web/`. It starts from the run's `facts`, and loads each of the `parts` when a view needs it.
"""

from metaharness.report.page.saving import TRACE_MB, save
from metaharness.report.page.watching import watch

__all__ = ["TRACE_MB", "save", "watch"]
