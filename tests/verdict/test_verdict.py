from dataclasses import replace

import pytest

from xla_golden import Known, Weak
from xla_golden.cases import versions
from xla_golden.cases.declarations import Declarations
from xla_golden.numerics.compare import WHOLE_OUTPUT
from xla_golden.verdict.finding import Advice, Advisory, Fact, Finding
from xla_golden.verdict.judge import judge
from xla_golden.verdict.observations import Compared, Completed, RanOn, RecordedElements
from xla_golden.verdict.owed import Check, Owed, Toolchain
from xla_golden.verdict.stages import Stage

RUNS = Owed("a", "cpu", "default", {Check.OUTPUTS: ""})
TENSORFLOW = Toolchain("tensorflow 2.22.0", "x86_64")
RECORDED = RecordedElements("outputs", dict.fromkeys("ab", WHOLE_OUTPUT))
RAN = (
    RanOn(TENSORFLOW),
    RECORDED,
    Compared(Check.OUTPUTS),
    Compared(Check.EAGER),
    Completed(Stage.COMPILING),
)
WRONG = Finding("outputs", "output 'a' differs in 3 of 4 elements", output="a")


def verdict(findings, known=(), owed=RUNS, seen=RAN, **declared):
    owed = replace(owed, declarations=Declarations.of(known=known, **declared))
    result = judge(owed, [*seen, *findings])
    return result.status, [(finding.kind, finding.severity) for finding in result.findings]


def test_a_worker_cannot_call_its_finding_a_warning():
    assert verdict([Finding("crash", "", "warning")]) == ("fail", [("crash", "error")])


def test_advice_leaves_the_status_alone():
    weak = Advisory("weak-golden", "", Advice.CONSTANT_OUTPUT)
    assert verdict([weak]) == ("pass", [("weak-golden", "warning")])
    assert verdict([weak, WRONG])[0] == "fail"


def test_what_was_not_compared_does_not_pass():
    assert verdict([], seen=()) == ("fail", [("not-compared", "error")])
    compiles = replace(RUNS, checks={Check.OPTIMIZED_HLO: "it is optional"})
    assert verdict([], owed=compiles, seen=())[0] == "skip"
    assert verdict([], owed=compiles, seen=[Compared(Check.OPTIMIZED_HLO)])[0] == "compiled"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("strict", ("fail", [("optimized-hlo", "error")])),
        ("warn", ("pass", [("optimized-hlo", "warning")])),
        ("off", ("pass", [])),
    ],
)
def test_hlo_modes(mode, expected):
    assert verdict([Finding("optimized-hlo", "")], owed=replace(RUNS, hlo=mode)) == expected
    assert verdict([WRONG], owed=replace(RUNS, hlo=mode))[0] == "fail"


@pytest.mark.parametrize(
    ("limit", "inside", "outside"),
    [
        ("platforms", "cpu", "pjrt-cpu"),
        ("configs", "default", "O0"),
        ("architectures", "x86_64", "aarch64"),
        ("versions", ">=2.21", "<2.20"),
        ("configs", "!O0", "!default"),
        ("versions", "tensorflow==2.22", "jaxlib"),
    ],
)
def test_a_known_fault_holds_only_within_its_limits(limit, inside, outside):
    here, elsewhere = (Known("outputs", "why", **{limit: v}) for v in (inside, outside))
    assert verdict([WRONG], here) == ("xfail", [("outputs", "known")])
    assert verdict([], here) == ("fail", [("fixed", "error")])
    assert verdict([WRONG], elsewhere)[0] == "fail"
    assert verdict([], elsewhere) == ("pass", [])


def test_a_known_fault_covers_only_its_outputs_and_its_message():
    other = replace(WRONG, output="b")
    assert verdict([WRONG, other], Known("outputs", "why", outputs="a")) == (
        "fail",
        [("outputs", "error"), ("outputs", "known")],
    )
    assert verdict([WRONG], Known("outputs", "why", match="3 of"))[0] == "xfail"
    assert verdict([WRONG], Known("outputs", "why", match="1 of"))[0] == "fail"


def test_each_named_output_must_still_fail():
    declarations = Declarations.of(known=Known("outputs", "why", outputs=["a", "b"]))
    judged = judge(replace(RUNS, declarations=declarations), [*RAN, WRONG]).findings
    assert [(f.kind, f.output) for f in judged] == [("fixed", "b"), ("outputs", "a")]


def test_a_fault_is_not_fixed_if_the_check_never_reached_it():
    assert verdict([Finding("crash", "")], Known("outputs", "why"), seen=()) == (
        "fail",
        [("crash", "error")],
    )


def test_a_warning_does_not_keep_a_known_fault_alive():
    dropped_assert = Advisory("lowering", "", Advice.DROPPED_ASSERTS)
    assert ("fixed", "error") in verdict([dropped_assert], Known("lowering", "why"))[1]


def test_only_a_crash_may_come_and_go():
    assert verdict([], Known("crash", "why", strict=False)) == ("pass", [])
    assert verdict([], Known("crash", "why"))[0] == "fail"
    with pytest.raises(ValueError, match="only a crash or a timeout"):
        Known("outputs", "why", strict=False)


def test_a_stored_lowering_fault_is_judged_by_the_tensorflow_that_found_it():
    replay = RanOn(Toolchain("jaxlib 0.10.2", "x86_64"))
    stored = Compared(Check.EAGER, (Fact("lowering", ""),), toolchain=TENSORFLOW)
    known = Known("lowering", "why", versions=">=2.20")
    assert verdict([], known, seen=[replay, Compared(Check.OUTPUTS), stored])[0] == "xfail"


@pytest.mark.parametrize("kind", ["stale-golden", "missing-golden", "bad-golden", "output"])
def test_what_the_project_must_mend_cannot_be_declared(kind):
    with pytest.raises(ValueError, match="cannot be declared known"):
        Known(kind, "why")


def test_a_declared_weakness_silences_only_its_output():
    weak = [Fact("weak-golden", "", output=name) for name in "ab"]
    assert len(verdict(weak, weak=Weak("meant", outputs="a"))[1]) == 1
    assert verdict(weak, weak="meant") == ("pass", [])


@pytest.mark.parametrize(
    ("versions_", "holds"),
    [
        ("2.19", True),
        ("<=2.19", True),
        (">2.19", False),
        ("==2.19.0", False),
        (">=2.9,<2.20", True),
    ],
)
def test_version_ranges(versions_, holds):
    assert versions.contains(versions_, "tensorflow 2.19.1") is holds


def test_a_range_of_tensorflows_versions_does_not_excuse_jaxlib():
    assert not versions.contains("<2.20", "jaxlib 0.10.2")
    assert versions.contains("<0.11", "jaxlib 0.10.2")


def test_a_malformed_range_is_refused():
    with pytest.raises(ValueError, match="not a version range"):
        Known("crash", "why", versions="~2.19")
