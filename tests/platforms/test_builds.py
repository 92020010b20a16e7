"""`matrix` and `bisect` on other builds, which uv installs from a folder of wheels.

Each wheel points to the jaxlib that runs the tests, and gives it the wheel's version. A bad one
also turns on fast math, under which XLA really miscompiles m/nan.
"""

import http.server
import json
import sys
import sysconfig
import threading
import zipfile

import pytest
from harness import REPO
from packaging.version import Version

from xla_golden import hlo
from xla_golden.backends import registry
from xla_golden.commands import _environments, _uv, bisect
from xla_golden.commands._builds import Compiled
from xla_golden.commands._environments import Build, Compiler, builds_between, parse_build
from xla_golden.commands.bisect import Follow, Search, State, Verdict
from xla_golden.errors import UsageError
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import CheckResult, Ending, Result

FAST_MATH = "import os; os.environ.setdefault('XLA_FLAGS', '--xla_cpu_enable_fast_math=true')\n"
#: JAX refuses a jaxlib of another version, so only the way in which it is printed changes.
VERSION = (
    "import jaxlib.version as v; "
    "v.__version__ = type('Named', (str,), dict(__format__=lambda *_: '{}'))(v.__version__)\n"
)


class Index:
    def __init__(self, folder):
        self.folder = folder

    def add(self, version, bad=False, needs="", loads=None, tag="py3"):
        """Returns the path of the wheel of jaxlib."""
        self._wheel("jax", version, "", "")
        startup = f"{sysconfig.get_path('purelib')}\n{FAST_MATH * bad}"
        startup += VERSION.format(loads or version)
        return self._wheel("jaxlib", version, startup, needs and f"Requires-Dist: {needs}\n", tag)

    def environments(self):
        return [each for each in (self.folder / "cache/environments").iterdir() if each.is_dir()]

    def _wheel(self, name, version, startup, more, tag="py3"):
        path, info = (
            self.folder / f"{name}-{version}-{tag}-none-any.whl",
            f"{name}-{version}.dist-info",
        )
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"{name}.pth", startup)
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{more}"
            archive.writestr(f"{info}/METADATA", metadata)
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            files = [*archive.namelist(), f"{info}/RECORD"]  # what uv removes in an update
            archive.writestr(f"{info}/RECORD", "".join(f"{file},,\n" for file in files))
        return path


@pytest.fixture
def index(tmp_path, monkeypatch, original):
    monkeypatch.setenv("XLA_GOLDEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setattr(_environments, "_dependencies", list)
    return Index(tmp_path)


def test_bisect_names_the_night_and_skips_what_does_not_install(recorded, index):
    index.add("0.20.0")
    index.add("0.20.1", needs="jax<0")
    index.add("0.21.0.dev1")
    index.add("0.21.0.dev2", bad=True)
    index.add("0.21.0", bad=True)
    before = recorded.files()
    run = recorded.run("bisect", "m/nan", "--jaxlib", "0.20.0..0.21.0", "--nightly", "--json", "b")
    assert run.code == 0, run.text
    assert "m/nan: the 'outputs' fault came in jaxlib 0.21.0.dev2." in run.text
    found = json.loads((recorded.root / "b").read_text())["results"][0]["bisection"]
    assert (found["last_good"], found["first_bad"]) == ("0.21.0.dev1", "0.21.0.dev2")
    assert {"build": "0.20.1", "state": "skipped"}.items() <= found["tried"][2].items()
    assert (recorded.files(), index.environments()) == (before, [])


def test_matrix_sees_a_wheel_that_was_rebuilt_under_its_name(recorded, index):
    wheel = index.add("0.20.0")
    assert recorded.run("matrix", "m/nan", "--jaxlib", wheel).code == 0
    index.add("0.20.0", bad=True)
    run = recorded.run("matrix", "m/nan", "--jaxlib", wheel)
    assert (run.code, "fail (outputs)" in run.text) == (1, True)
    assert len(index.environments()) == 1


def test_an_environment_is_built_once_and_nightly_is_updated_in_place(index):
    def python_for(name):
        with _environments.python_for(parse_build(Compiler.JAXLIB, name), ()) as python:
            (info,) = python.parents[1].rglob("jaxlib-*.dist-info")
            return python, info.name

    wheel = index.add("0.20.0")
    first = python_for("0.20.0")
    with pytest.raises(UsageError, match="no nightly build of jaxlib"):
        python_for("nightly")
    with pytest.raises(UsageError, match=r"cannot install jaxlib 0\.30\.0.* no such version"):
        python_for("0.30.0")
    wheel.unlink()
    assert python_for("0.20.0") == first
    index.add("0.21.0.dev1")
    nightly, _ = python_for("nightly")
    index.add("0.21.0.dev2")
    assert python_for("nightly") == (nightly, "jaxlib-0.21.0.dev2.dist-info")
    assert len(index.environments()) == 2


def test_a_build_gets_the_python_that_it_needs(index, tmp_path, monkeypatch):
    needed = f"3.{sys.version_info.minor + 3}"
    index.add("0.20.0")
    index.add("0.21.0", tag="cp" + needed.replace(".", ""))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path))
    assert _uv.newest("jaxlib") == Version("0.21.0")
    assert _uv.python_that_takes("jaxlib==0.20.0") == sys.executable
    with pytest.raises(UsageError, match=f"Run: uv python install {needed}"):
        _uv.python_that_takes("jaxlib==0.21.0")
    (python := tmp_path / f"versions/{needed}.1/bin/python").parent.mkdir(parents=True)
    python.touch()
    assert _uv.python_that_takes("jaxlib==0.21.0") == str(python)


def test_a_build_that_the_workers_do_not_load_is_refused(recorded, index):
    index.add("0.20.0", loads="0.19.0")
    run = recorded.run("matrix", "m/nan", "--jaxlib", "0.20.0")
    assert (run.code, "the workers loaded jaxlib 0.19.0" in run.text) == (2, True)


def test_of_the_users_settings_for_uv_only_those_of_the_index_count(index, tmp_path, monkeypatch):
    for version in ("0.20.0", "0.20.1", "0.20.2", "0.21.0"):
        index.add(version)
    (project := tmp_path / "project/sub").mkdir(parents=True)
    (project.parent / "pyproject.toml").write_text(
        '[tool.uv]\noverride-dependencies = ["jaxlib==0.20.0"]\nresolution = "lowest"\n'
        '[tool.uv.pip]\nfind-links = [".."]\noutput-file = "mine.txt"\ntarget = "vendor"\n'
    )
    (tmp_path / "home/uv").mkdir(parents=True)
    (tmp_path / "home/uv/uv.toml").write_text('offline = true\nexclude-newer = "2001-01-01"\n')
    (project / "mine.txt").write_text("jaxlib==0.20.1\n")
    monkeypatch.chdir(project)
    monkeypatch.delenv("UV_FIND_LINKS")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UV_OVERRIDE", "mine.txt")
    ends = [parse_build(Compiler.JAXLIB, name) for name in ("0.20.0", "0.21.0")]
    assert [each.label for each in builds_between(*ends, False)] == ["0.20.2", "0.20.1"]
    with _environments.python_for(ends[1], ()) as python:
        assert next(python.parents[1].rglob("jaxlib-*-info")).name == "jaxlib-0.21.0.dist-info"
    assert {p.name: p.read_text() for p in project.iterdir()} == {"mine.txt": "jaxlib==0.20.1\n"}


def test_the_projects_index_comes_before_the_users(index, tmp_path, monkeypatch):
    for place, version in (("project", "0.20.0"), ("home/uv", "0.21.0")):
        (wheels := tmp_path / place / "wheels").mkdir(parents=True)
        Index(wheels).add(version)
        settings = '[[index]]\nname = "own"\nurl = "wheels"\nformat = "flat"\ndefault = true\n'
        (tmp_path / place / "uv.toml").write_text(settings)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    assert _uv.newest("jaxlib") == Version("0.20.0")
    monkeypatch.chdir(tmp_path)
    assert _uv.newest("jaxlib") == Version("0.21.0")


class Unauthorized(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401)


@pytest.mark.parametrize("offline", ["0", "1"])
def test_an_index_out_of_reach_is_not_one_without_the_version(index, monkeypatch, offline):
    ends = [parse_build(Compiler.JAXLIB, name) for name in ("0.20.0", "0.21.0")]
    with http.server.HTTPServer(("127.0.0.1", 0), Unauthorized) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("UV_OFFLINE", offline)
        try:
            with pytest.raises(_uv.NoIndexError):
                list(builds_between(*ends, False))
            with pytest.raises(_uv.NoIndexError):
                parse_build(Compiler.JAXLIB, "nightly")
            with pytest.raises(_uv.NoIndexError), _environments.python_for(ends[0], ()):
                pass
        finally:
            server.shutdown()


def test_an_environment_is_not_updated_while_it_is_in_use(index):
    def use_nightly():
        with _environments.python_for(parse_build(Compiler.JAXLIB, "nightly"), ()):
            pass

    index.add("0.21.0.dev1")
    with _environments.python_for(parse_build(Compiler.JAXLIB, "nightly"), ()) as python:
        index.add("0.21.0.dev2")
        (other := threading.Thread(target=use_nightly)).start()
        other.join(1)
        assert other.is_alive() and any(python.parents[1].rglob("jaxlib-0.21.0.dev1.*"))
    other.join()
    assert any(python.parents[1].rglob("jaxlib-0.21.0.dev2.*"))


def test_only_tensorflow_changes(tmp_path, monkeypatch):
    old = parse_build(Compiler.TENSORFLOW, "2.19.1")
    wanted = _environments.requirements(old)
    assert [each for each in wanted if "tensorflow" in each] == ["tensorflow==2.19.1"]
    assert f"keras=={_environments.installed_version('keras')}" in wanted
    assert [r for r in _environments.requirements(old, ["keras==3.9"]) if "keras==" in r] == [
        "keras==3.9"
    ]
    assert _environments.PACKAGE.parent == REPO
    monkeypatch.setattr(_environments, "PACKAGE", tmp_path / "xla_golden")  # as if installed
    from_metadata = _environments.requirements(old)
    assert from_metadata == [each.replace("ml_dtypes", "ml-dtypes") for each in wanted]


@pytest.mark.parametrize(
    ("name", "platform", "wanted"),
    [
        ("2.21.0[and-cuda]", "cpu", ["tensorflow[and-cuda]==2.21.0"]),
        ("2.23.0.dev20261201", "gpu", ["tf-nightly[and-cuda]==2.23.0.dev20261201"]),
        ("0.10.2", "pjrt-gpu", ["jaxlib==0.10.2", "jax[cuda12]==0.10.2"]),
        ("0.10.2[cuda13]", "offline-h100", ["jaxlib==0.10.2", "jax[cuda13]==0.10.2"]),
    ],
)
def test_a_flavour_is_named_or_follows_from_the_platform(name, platform, wanted):
    platform = registry.platform_named(platform)
    found = parse_build(Compiler.of(platform), name).for_platforms([platform])
    assert found.requirements() == wanted


@pytest.mark.parametrize("went", [False, True])
def test_the_search_never_guesses_across_builds_that_cannot_tell(went):
    builds = [Build(Compiler.JAXLIB, Version(f"1.0.{n}"), str(n)) for n in range(7)]
    older, newer = (State.BAD, State.GOOD) if went else (State.GOOD, State.BAD)
    for change in range(1, 7):
        for skipped in range(0, 64, 2):
            states = [
                State.SKIPPED if skipped >> n & 1 else older if n < change else newer
                for n in range(7)
            ]
            search = Search(*(builds[::-6] if went else builds[::6]))
            search.narrow(builds[1:-1], lambda each, s=states: Verdict(s[int(each.label)]))
            low, high = max(n for n in range(7) if states[n] is older), states.index(newer)
            assert search.ends == (builds[low], builds[high])
            assert search.undecided == builds[low + 1 : high]


def seen(*findings, temp=None, op="tanh"):
    stopped = any(each.kind == "crash" for each in findings)
    checks = {"outputs": CheckResult(Ending.MISSING if stopped else Ending.MATCHED)}
    text = f"HloModule m\nENTRY e {{\n x = f32[] parameter(0)\n ROOT y = f32[] {op}(x)\n}}"
    snapshot = hlo.Snapshot(hlo.review_form(text).text, {"temp_bytes": str(temp)})
    result = Result(
        "m/a", "cpu", "default", "fail" if findings else "pass", findings, checks=checks
    )
    return Compiled(result, None if stopped else snapshot)


A, B = (Finding("outputs", "wrong", output=name) for name in "ab")
CRASH = Finding("crash", "died")


@pytest.mark.parametrize(
    ("follow", "good", "bad", "between", "state"),
    [
        ("", seen(), seen(A), seen(CRASH), "skipped"),
        ("", seen(B), seen(A, B), seen(B), "good"),
        ("", seen(), seen(Finding("outputs", "wrong", "known", output="a")), seen(A), "bad"),
        ("crash", seen(), seen(CRASH), seen(A), "good"),
        ("optimized-hlo", seen(), seen(op="sine"), seen(op="cosine"), "bad"),
        ("optimized-hlo", seen(), seen(op="sine"), seen(CRASH), "skipped"),
        ("temp-bytes", seen(temp=100), seen(temp=200), seen(temp=110), "good"),
        ("temp-bytes=5", seen(temp=100), seen(temp=200), seen(temp=110), "bad"),
        ("temp-bytes", seen(temp=100), seen(temp=200), seen(), "skipped"),
    ],
)
def test_a_build_is_judged_by_what_tells_the_ends_apart(follow, good, bad, between, state):
    criterion = bisect.criterion_for(Follow.parse(follow), good, bad)
    assert [criterion.judge(each).state for each in (good, bad, between)] == ["good", "bad", state]


def test_ends_that_are_alike_are_refused():
    with pytest.raises(UsageError, match="cannot be told apart by any fault"):
        bisect.criterion_for(Follow(), seen(A), seen(A))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["m/nan"], "Give either"),
        (["m/nan", "--tensorflow", "2.21.0"], "GOOD..BAD"),
        (["m/nan", "--tensorflow", "2.21.0..2.21.0"], "Use `compare`"),
        (["m/nan", "--tensorflow", "2.21.0..../x.whl"], "no wheel ../x.whl"),
        (["m/nan", "--tensorflow", "2.20.0..2.21.0", "--follow", "flop"], "'flops'"),
        (["m", "--tensorflow", "2.20.0..2.21.0"], "matches 3 cases"),
        (["m/none", "--tensorflow", "2.20.0..2.21.0"], "a case that is recorded"),
    ],
)
def test_bad_usage_of_bisect_is_refused(recorded, index, arguments, words):
    run = recorded.run("bisect", *arguments)
    assert run.code == 2 and words in run.text
