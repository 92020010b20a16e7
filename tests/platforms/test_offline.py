import os
import shutil
import subprocess
import sys

import pytest

from xla_golden.backends.cards import CARDS
from xla_golden.store.folder import Folder


@pytest.mark.parametrize(("name", "mark"), [("offline-h100", "kind=k"), ("offline-tpu-v5e", ":T(")])
def test_compiles_and_never_passes(recorded, offline, name, mark):
    offline(name)
    arguments = ("m/dense", "--platform", name)
    unrecorded = recorded.run("check", *arguments)
    assert (unrecorded.code, unrecorded.statuses) == (2, {"m/dense": "skip"})
    assert recorded.run("record", *arguments).statuses == {"m/dense": "compiled"}
    snapshot = Folder(recorded.goldens / "m/dense").snapshot(f"{name}.hlo")
    assert mark in snapshot.body and "temp_bytes" in snapshot.notes
    run = recorded.run("check", *arguments)
    assert (run.code, run.statuses) == (0, {"m/dense": "compiled"})
    recorded.edit("tanh(", "sine(", f"goldens/m/dense/{name}.hlo")
    assert recorded.run("check", *arguments).kinds() == {"optimized-hlo"}


@pytest.mark.parametrize(
    ("names", "unknown", "words"),
    [
        (["offline-a100", "offline-mine"], "offline-no-card", "Did you mean 'a100'?"),
        (["offline-tpu-v6e"], "offline-no-tpu", "v99"),
    ],
)
def test_another_card_or_topology_is_a_line_of_settings(recorded, offline, names, unknown, words):
    offline(names[0])
    recorded.write("card.txtpb", CARDS["l4"].target_config())
    recorded.write(
        "pyproject.toml",
        """
        [tool.xla-golden]
        offline.a100 = { gpu = "a100" }
        offline.mine = { gpu = "card.txtpb" }
        offline.tpu-v6e = { tpu = "v6e:2x2" }
        offline.no-card = { gpu = "a1000" }
        offline.no-tpu = { tpu = "v99:2x2" }
        """,
    )
    run = recorded.run("record", "m/nan", *(f"--platform={name}" for name in names))
    assert [result["status"] for result in run.results] == ["compiled"] * len(names)
    assert {f"m/nan/{name}.hlo" for name in names} <= recorded.files().keys()
    refused = recorded.run("check", "--platform", unknown)
    assert refused.code == 2 and words in refused.text


#: Stands in for `connect` and `getaddrinfo`: notes the attempt, and lets nothing through.
WATCH = r"""
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
static void note(const char* what) {
  FILE* log = fopen(getenv("NETWORK_LOG"), "a");
  fprintf(log, "%s\n", what);
  fclose(log);
}
extern "C" int connect(int, const sockaddr* address, socklen_t) {
  if (address->sa_family != AF_UNIX) note("connect");
  errno = ENETUNREACH;
  return -1;
}
extern "C" int getaddrinfo(const char* name, const char*, const addrinfo*, addrinfo**) {
  note(name ? name : "lookup");
  return EAI_FAIL;
}
"""


@pytest.mark.parametrize("name", ["offline-h100", "offline-tpu-v5e"])
def test_the_compilers_make_no_network_request(recorded, offline, tmp_path, name):
    offline(name)
    (tmp_path / "watch.cc").write_text(WATCH)
    library, log = tmp_path / "watch.so", tmp_path / "log"
    compiler = shutil.which("c++") or shutil.which("g++")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, tmp_path / "watch.cc"], check=True)
    watched = {"LD_PRELOAD": str(library), "NETWORK_LOG": str(log)}
    run = recorded.spawn("record", "m/nan", "--platform", name, **watched)
    assert [result["status"] for result in run.results] == ["compiled"]
    assert not log.exists(), log.read_text()

    own = "import socket; s = socket.create_server(('127.0.0.1', 0)); "
    own += "socket.socket().connect_ex(s.getsockname())"
    subprocess.run([sys.executable, "-c", own], env={**os.environ, **watched}, check=True)
    assert "connect" in log.read_text()
