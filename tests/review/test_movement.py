import json
from dataclasses import asdict

import numpy as np
import pytest
from review.samples import failed, hlo_finding, output_finding

from xla_golden.errors import UsageError
from xla_golden.numerics.compare import Expected
from xla_golden.reports import json_report
from xla_golden.verdict import movement
from xla_golden.verdict.runs import Run


def picture_of(got, limit, *signed):
    return movement.picture("y", got, Expected({"y": np.zeros(got.shape)}, {"y": limit}, signed))


def test_levels_part_where_the_check_does():
    got = np.array([0, 0.01, 1, np.nextafter(1, 2), 1e9, np.nan, -0.0, 1e-30])
    limit = np.array([1, 1, 1, 1, 1, 1, 0, 0.0])
    assert picture_of(got, limit, "y").cells == ("01348999",)
    assert picture_of(got, limit).cells == ("01348909",)


@pytest.mark.parametrize("shape", [(), (1,), (100_003,), (1000, 1), (2, 100, 101, 3), (777, 333)])
def test_one_wrong_element_stays_visible_in_a_picture_of_bounded_size(shape):
    got = np.zeros(shape)
    got.flat[-1] = 5
    picture = picture_of(got, np.ones(shape))
    assert "".join(picture.cells).lstrip("0") == "4"
    assert (sum(picture.histogram), picture.histogram[4]) == (got.size, 1)
    assert len(json.dumps(asdict(picture))) < 2500


def test_the_evidence_of_a_large_hlo_change_is_bounded():
    evidence = hlo_finding(*["sine"] * 2000, layer="long" * 100).evidence
    assert len(evidence.diff) <= 24_000
    assert evidence.diff.endswith("the diff goes on")


def test_evidence_survives_a_result_file_and_damage_to_it_is_refused():
    results = [failed("a", output_finding(), hlo_finding("sine"))]
    text = json_report.render(Run(tuple(results)))
    assert list(json_report.parse(text, "file").results) == results
    with pytest.raises(UsageError, match="equal rows of digits"):
        json_report.parse(text.replace('"000500"', '"0005"'), "file")
