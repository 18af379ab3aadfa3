"""The ``report`` command writes results folders as one HTML page."""

from pathlib import Path

from xbarlab._base.arguments import PathLike
from xbarlab._base.errors import CampaignError
from xbarlab._base.values import read_rate
from xbarlab._results.contents import Contents, Delivery
from xbarlab._results.loose_files import write_keeping_earlier
from xbarlab._results.registry import PAGE, REPORT
from xbarlab._results.result import Result, load
from xbarlab._views.report_page import render_report


def publish_report(result: Result, max_failure: float | None = None) -> Path:
    """Write a folder's own page into it, and return its path."""
    contents = Contents(result.folder)
    page = Delivery({REPORT: render_report([result], max_failure)}, contents.inputs)
    contents.publish({PAGE.name: page}, {})
    return result.folder / REPORT


def report(
    *folders: PathLike,
    out: PathLike | None = None,
    max_failure: float | str | None = None,
) -> Path:
    """Write results folders as one page that opens offline, and return its path. Nothing is simulated.

    Args:
        folders: Several are laid over one another.
        out: A folder, or a file whose name ends in .html. By default the one folder, or ``runs/overlay``.
        max_failure: The rate that the answer holds computed tails to; by default the one that ``tails`` was
            given, else 1e-6.
    """
    distinct_folders = {Path(folder).expanduser().resolve() for folder in folders}
    if not folders or len(distinct_folders) < len(folders):
        raise CampaignError("name one or more results folders, each of them once")
    results = [load(folder) for folder in folders]
    target = None if max_failure is None else read_rate(max_failure)
    if target and all(result.tails.empty for result in results):
        raise CampaignError("max_failure needs computed rates; run `xbarlab tails` into the folder first")
    if out is None and len(results) == 1:
        return publish_report(results[0], target)

    path = Path("runs/overlay" if out is None else out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        path = path / REPORT
    write_keeping_earlier(path.parent, {path.name: render_report(results, target)})
    return path
