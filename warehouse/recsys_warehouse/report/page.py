"""Writes a run's report: one small HTML file with no script, made only from the runs' files."""

import re
import tomllib
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recsys_tasks.common import files
from recsys_tasks.workspace.history import get_runs_by_date
from recsys_tasks.workspace.run import Run, get_current_time
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.report import data, headline, lists, results, run_tables, samples, status

MAX_TREND_NIGHTS = 30
STATUS = re.compile("<!--status-->.*<!--/status-->", re.DOTALL)
MODEL_TEXTS = tomllib.loads(Path(__file__).with_name("models.toml").read_text(encoding="utf-8"))


def report_path(run: Run) -> Path:
    return run.directory / "report.html"


class Reports:
    """Writes reports. It reads each earlier run once, however many reports a backfill needs."""

    def __init__(self, workspace: Workspace) -> None:
        self.history = cache(partial(get_runs_by_date, workspace))
        self.night = cache(results.night)
        self.served = cache(partial(status.served_now, workspace))

    def write(self, run: Run) -> None:
        """Writes the run's report, with trends over the earlier dates of the same source."""
        manifest, stages, tonight = run.manifest, run.stages, results.night(run)
        model = manifest.config.models[0]
        choice = run.get_choice(model)
        dates = [day for day in self.history() if manifest.as_of and day < manifest.as_of]
        earlier = [self.night(self.history()[day]) for day in dates[1 - MAX_TREND_NIGHTS :]]
        nights = [night for night in earlier if night.generation == tonight.generation] + [tonight]
        with run_tables.connect_to_run(run) as db:
            page = TEMPLATES.get_template("page.html").render(
                run=manifest,
                status=Markup(self._stamped_status(run)),
                headline=headline.against_best_sellers(nights, model),
                row_counts=data.row_counts(manifest),
                model_texts=MODEL_TEXTS,
                notes=[note for entry in stages for note in entry.notes],
                checks=[check for entry in stages for check in entry.checks],
                seconds=results.seconds(stages),
                nights=nights,
                models=results.models(manifest, tonight),
                member=choice and choice.chosen,
                trends=results.trends(nights, model),
                data=db and data.describe(db),
                lists=lists.summaries(db, run),
                users=samples.users(db, run) if db else [],
                popular=samples.for_visitors(db, run) if db else [],
                items=samples.items(db) if db else [],
            )
        files.write_text(report_path(run), page)

    def has_old_status(self, run: Run) -> bool:
        """Returns whether the run has a report, and its banner no longer holds."""
        path = report_path(run)
        return path.exists() and self._status(run) not in path.read_text(encoding="utf-8")

    def update_status(self, run: Run) -> None:
        """Replaces only the banner, since the tables behind the rest may be gone."""
        if self.has_old_status(run):
            page, count = STATUS.subn(
                lambda _: self._stamped_status(run), report_path(run).read_text(encoding="utf-8")
            )
            if count:
                files.write_text(report_path(run), page)
            elif run.is_servable:  # the report has no banner to replace
                self.write(run)

    def _status(self, run: Run) -> str:
        served = self.served()
        return TEMPLATES.get_template("status.html").render(
            run=run.manifest, status=status.status_of(run, served), served=served
        )

    def _stamped_status(self, run: Run) -> str:
        stamp = f'<p class="quiet">That was so at {_time(get_current_time())}.</p>'
        return f"<!--status-->{self._status(run)}{stamp}<!--/status-->"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


TEMPLATES = Environment(
    loader=PackageLoader("recsys_warehouse.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"count": "{:,.0f}".format, "share": "{:.1%}".format, "time": _time}
