import pytest

from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError


def test_without_settings_the_current_folder_is_the_project(tmp_path):
    settings = load_settings(tmp_path)
    assert (settings.models, settings.goldens) == (tmp_path / "models", tmp_path / "goldens")
    assert (settings.default_platforms, settings.pytest) == (("cpu",), False)


def test_settings_are_found_from_a_subfolder_and_may_come_from_windows(tmp_path):
    text = '\ufeff[tool.xla-golden]\r\nmodels = "zoo"\r\n'
    text += 'required-targets = ["a", {target = "b", tags = ["t"]}]\r\n'
    (tmp_path / "pyproject.toml").write_bytes(text.encode())
    settings = load_settings(tmp_path / "deep" / "inside")
    assert settings.models == tmp_path / "zoo"
    assert settings.targets_required_for(("t",)) == ["a", "b"]
    assert settings.targets_required_for(("other",)) == ["a"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("platform = 'cpu'", "Did you mean 'platforms'"),
        ("timeout = '5'", "'timeout' must be a number above zero"),
        ("hlo = 'loose'", '"strict", "warn" or "off"'),
        ("hlo =", "cannot be read"),
    ],
)
def test_a_wrong_setting_names_the_file_and_the_cause(tmp_path, line, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.xla-golden]\n{line}\n")
    with pytest.raises(UsageError, match=f"pyproject.toml.*{message}"):
        load_settings(tmp_path)
