"""The export's report: one HTML file that asks for nothing else."""

from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job
from rewardsmith.service.dashboard import charts
from rewardsmith.service.dashboard.rendering import STATIC, inline_source, render
from rewardsmith.service.dashboard.search import Search
from rewardsmith.service.dependencies import find
from rewardsmith.service.views import candidate_detail

_STYLES = ("vendor/uplot/uPlot.min.css", "theme.css", "parts.css")
_SCRIPTS = ("vendor/uplot/uPlot.iife.min.js", "chart.js")


def render_report(store: Store, job_id: str, candidate_id: str) -> str:
    style, script = (
        "\n".join((STATIC / name).read_text("utf-8") for name in names)
        for names in (_STYLES, _SCRIPTS)
    )
    with store.read() as session:
        search = Search(session, find(session, Job, job_id))
        return render(
            "report.html",
            search=search,
            job=search.job,
            candidate=candidate_detail(session, find(session, Candidate, candidate_id)),
            charts=charts,
            style=style,
            script=script,
            licence=(STATIC / "vendor/uplot/LICENSE").read_text("utf-8"),
            policy=(
                f"default-src 'none'; img-src data:; style-src {inline_source(style)}; "
                f"script-src {inline_source(script)}"
            ),
        )
