"""A bisection as text and as JSON."""

from xla_golden.commands._builds.build import Build
from xla_golden.commands.bisect.following import Verdict
from xla_golden.commands.bisect.run import Bisection
from xla_golden.reports import json_report
from xla_golden.reports.text import printable
from xla_golden.verdict.runs import Run


def step(build: Build, verdict: Verdict) -> str:
    return printable(f"{verdict.state:8} {build.label:20} {verdict.reason}".rstrip())


def conclusion(found: Bisection, nightly: bool) -> str:
    search = found.search
    older, newer = search.ends
    verb = "came" if newer is search.bad else "went"
    if undecided := ", ".join(each.label for each in search.undecided):
        answer = f"{verb} after {older}, and by {newer.label}. These could not tell: {undecided}."
    else:
        answer = f"{verb} in {newer}. The last build before it is {older.label}."
    lines = [f"{found.result.case}: {found.what} {answer}"]
    if nightly and not older.version.is_devrelease:
        lines.append("The package index has no earlier night that could be tried.")
    elif nightly and not newer.version.is_devrelease:
        lines.append(
            "No later night is in the package index. It may be a change to the release alone."
        )
    return printable("\n".join(lines))


def render_json(found: Bisection) -> str:
    search = found.search
    bisection = {
        "last_good": search.good.label,
        "first_bad": search.bad.label,
        "followed": found.what,
        "undecided": [each.label for each in search.undecided],
        "tried": [
            {"build": build.label, "state": verdict.state, "reason": verdict.reason}
            for build, verdict in search.tried.items()
        ],
    }
    report = json_report.fields_of(Run((found.result,)))
    report["results"][0]["bisection"] = report["bisection"] = bisection
    return json_report.document(report)
