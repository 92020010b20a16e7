"""Makes a `Document` of a golden diff, for the text, Markdown and HTML reports."""

from collections import Counter
from collections.abc import Iterator, Sequence

from xla_golden.commands.diff.review import CaseReview, Difference, Review
from xla_golden.reports import text
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, Tone, worst
from xla_golden.reports.entries import (
    gist_of,
    groups_of,
    head_and_body,
    one_line,
    printable_evidence,
    worst_first,
)
from xla_golden.store.folder import LOWERED
from xla_golden.verdict.evidence import HloChange


def of_review(review: Review) -> Document:
    entries = worst_first(map(_review_entry, review.cases))
    counts: Counter[str] = Counter(case.change for case in review.cases)
    tally = [f"{counts[status]} {status}" for status in STATUS_TONES if status in counts]
    if review.unchanged or not tally:
        tally.append(f"{review.unchanged} unchanged")
    return Document(
        text.printable(f"Goldens against `{review.revision}`"),
        f"{_numbers_verdict(review.cases)} Cases: {', '.join(tally)}.",
        worst([entry.tone for entry in entries]) if entries else "good",
        entries,
        tuple(map(text.printable, review.notes)),
        ("before", "after"),
    )


def _numbers_verdict(cases: Sequence[CaseReview]) -> str:
    def count(topic: str, alarming: bool = True) -> int:
        return sum(
            any(d.topic == topic and d.alarming >= alarming for d in case.differences)
            for case in cases
        )

    if not cases:
        return "No golden changed."
    sentences = [
        f"{words} in {_cases(number)}."
        for words, number in (
            ("Outputs moved beyond their budget", count("outputs")),
            ("Outputs moved within their budget", count("outputs", False) - count("outputs")),
            ("Outputs came, went or changed type", count("signature")),
            ("Budgets grew", count("budgets")),
            ("Files could not be compared", sum(map(_uncompared, cases))),
            ("There is no reference", sum(case.numbers == "no reference" for case in cases)),
        )
        if number
    ]
    return " ".join(sentences or ["No expected output moved.", *_reservations(cases)])


def _reservations(cases: Sequence[CaseReview]) -> Iterator[str]:
    """Says why a model may compute something else, though no output moved."""
    programs = sum(
        any(isinstance(d.evidence, HloChange) and d.evidence.file == LOWERED for d in c.differences)
        for c in cases
    )
    if programs:
        yield f"The program changed in {_cases(programs)}."
    if added := sum(case.change == "added" for case in cases):
        yield f"There is no earlier golden for {_cases(added)}."


def _cases(number: int) -> str:
    return f"{number} case{'s' if number > 1 else ''}"


def _uncompared(case: CaseReview) -> bool:
    return case.numbers == "unknown" or any(each.topic == "damaged" for each in case.differences)


def _review_entry(case: CaseReview) -> Entry:
    sections = tuple(map(_difference_section, case.differences))
    alarming = any(each.alarming for each in case.differences)
    tone = "bad" if alarming and case.change != "outdated" else STATUS_TONES[case.change]
    return Entry(
        one_line(case.case), "", case.change, tone, case.numbers, gist_of(sections), sections
    )


def _difference_section(difference: Difference) -> Section:
    headline, body = head_and_body(difference.message)
    tone: Tone = "bad" if difference.alarming else "note"
    groups = groups_of(difference.group, difference.evidence)
    return Section(
        difference.topic, tone, headline, body, "", printable_evidence(difference.evidence), groups
    )
