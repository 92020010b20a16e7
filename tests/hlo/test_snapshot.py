import subprocess

import pytest
from hlo.modules import SAMPLES, V, module, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

from xla_golden.hlo import HloSyntaxError, Snapshot, parse
from xla_golden.hlo.snapshot import HUNK_HEADER

NOTES = {"program": "1f", "compiler": "tensorflow 2.22.0", "flags": "", "flops": "12"}
TEXT = st.lists(st.sampled_from([*'a/ "\\\n\r=%{\u2028é\x00', "  //", "<<<<<<< "])).map("".join)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_rendered_snapshot_reads_back(name):
    made = snapshot(SAMPLES[name], NOTES)
    assert Snapshot.parse(made.render()) == made
    assert Snapshot.parse("\ufeff" + made.render().replace("\n", "\r\n")) == made


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TEXT, TEXT.filter(bool), st.dictionaries(TEXT, TEXT, max_size=2))
def test_any_text_survives_as_a_name_origin_or_note(label, origin, notes):
    text = module(f'r = {V} negate(x), a="  // b", metadata={{op_name="op"}}')
    plain = snapshot(text, parameters=[label])
    made = Snapshot(plain.body, notes, dict.fromkeys(plain.origins, origin))
    assert Snapshot.parse(made.render()) == made
    assert len(parse(made.render()).computations["main"].instructions) == 3


def test_notes_share_one_line():
    first, second = snapshot(module(), NOTES).render().splitlines()[:2]
    assert first == '// compiler="tensorflow 2.22.0" flags="" flops=12 program=1f'
    assert second.startswith("HloModule")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("HloModule m\n<<<<<<< HEAD\na\n=======\n", "line 2: this is a merge conflict marker"),
        ("<<<<<<< HEAD\r\n// flops=1\r\n", "line 1: this is a merge conflict marker"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:1f\n", "git lfs pull"),
        ("", "expected 'HloModule'"),
        ('// a="\\q"\nHloModule m\n', "line 1: the comment .* is damaged"),
    ],
)
def test_other_files_are_refused(text, message):
    with pytest.raises(HloSyntaxError, match=message):
        Snapshot.parse(text)


def test_git_names_the_computation_in_hunk_headers(tmp_path):
    text = snapshot(SAMPLES["gpu"]).render()
    (tmp_path / "attributes").write_text("*.hlo diff=hlo\n")
    (tmp_path / "a.hlo").write_text(text)
    (tmp_path / "b.hlo").write_text(text.replace("RESULT", "result").replace("LT", "GT"))
    options = [f"core.attributesFile={tmp_path}/attributes", f"diff.hlo.xfuncname={HUNK_HEADER}"]
    command = ["git", "-c", options[0], "-c", options[1], "diff", "--no-index", "-U0"]
    diff = subprocess.run(
        [*command, "a.hlo", "b.hlo"], cwd=tmp_path, capture_output=True, text=True
    )
    titles = [line.split("@@ ")[-1] for line in diff.stdout.splitlines() if line.startswith("@@")]
    assert [title.partition(".")[0] for title in titles] == ["%condition_fn", "ENTRY %main"]
