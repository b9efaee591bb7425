"""The report and charts of a run."""

from manycast import Deferred, hookimpl


@hookimpl
def manycast_run_files() -> dict[str, Deferred]:
    """Announce this plugin's file that is written with each saved run."""
    return {"report.html": Deferred("manycast_report.page:report", "The run, in one web page.")}


@hookimpl
def manycast_methods() -> dict[str, Deferred]:
    """Announce this plugin's methods of `Run`."""
    return {
        "plot": Deferred("manycast_report.notebook:plot", "A chart of the report."),
        "to_html": Deferred("manycast_report.summary:to_html", "The run, as a notebook shows it."),
    }
