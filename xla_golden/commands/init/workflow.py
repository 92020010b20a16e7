"""The GitHub workflow that `init --workflow` writes."""

import json
import os
import re
from pathlib import Path

from xla_golden.store import git

#: By architecture, GitHub's runner that can check what was recorded on it.
_RUNNERS = {"aarch64": "ubuntu-24.04-arm", "arm64": "macos-15"}
_USUAL_RUNNER = "ubuntu-24.04"


def for_project(root: Path) -> tuple[Path, str]:
    """Returns the file's path and text. GitHub reads workflows only at a repository's top."""
    real = root.resolve()
    top = git.top_of(real) or real
    folder = real.relative_to(top).as_posix()
    name = "xla-golden" + ("" if real == top else "-" + re.sub(r"[^A-Za-z0-9_]+", "-", folder))
    above = (
        each / "requirements.txt" for each in (real, *real.parents) if each.is_relative_to(top)
    )
    requirements = next(filter(Path.is_file, above), real / "requirements.txt")
    values = {
        "NAME": name,
        "RUNNER": _RUNNERS.get(os.uname().machine, _USUAL_RUNNER),
        "FOLDER": json.dumps(folder, ensure_ascii=False),
        "REQUIREMENTS": os.path.relpath(requirements, real),
    }
    template = Path(__file__).with_name("workflow.yml").read_text()
    text = re.sub(r"__([A-Z]+)__", lambda found: values[found[1]], template)
    return top / ".github" / "workflows" / f"{name}.yml", text
