import pytest
from tensorflow.compiler.xla.service import hlo_pb2

from xla_golden.backends.dumps import Dumps
from xla_golden.errors import UsageError

WHOLE = "HloModule m\n\nENTRY %main {\n  ROOT %x = f32[] parameter(0)\n}\n"
PROTO = hlo_pb2.HloProto(hlo_module={"computations": [{"name": "main"}]}).SerializeToString()


@pytest.mark.parametrize(("text", "proto"), [(WHOLE[:-3], PROTO), (WHOLE, b""), (WHOLE, PROTO[:5])])
def test_a_dump_that_a_full_disk_cut_short_is_said_to_be(text, proto, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr("tempfile.mkdtemp", lambda prefix: tmp_path)
    dumps = Dumps()
    (tmp_path / "m.after_optimizations.txt").write_text(text)
    (tmp_path / "m.after_optimizations.hlo.pb").write_bytes(proto)
    with pytest.raises(UsageError, match="set TMPDIR"):
        dumps.take()
