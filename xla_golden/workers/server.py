"""The process that imports the compiler once and forks a worker for each job.

It must never run XLA itself: a fork after that hangs. It ends, with all its workers, when the
client's socket closes, however the client went. The standard library's fork server would
re-import the user's `__main__` in every worker, and there is only one of it per process.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NoReturn

import psutil

from xla_golden.errors import UsageError
from xla_golden.workers import protocol, reads
from xla_golden.workers.protocol import Finished

_PR_SET_PDEATHSIG = 1


def serve(control: socket.socket, scratch: str, preload: list[str]) -> None:
    reads.start_in_server()
    tempfile.tempdir = scratch
    gc.disable()  # imports make no garbage worth a third of their time
    for module in preload:
        # A worker repeats a failed import, and can report it.
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    imports = reads.take_log()
    gc.freeze()
    gc.set_threshold(50_000)  # nor does a worker, in its short life
    gc.enable()
    child_died, notify = socket.socketpair()
    notify.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(notify.fileno())
    # Each worker has a line on which the client gets its pid and exit code, and sends it signals.
    # Only the parent can deliver those without a risk that the id is another's. Closing it kills.
    signal_lines: dict[int, Connection] = {}
    try:
        while True:
            held = [signals for signals in signal_lines.values() if not signals.closed]
            ready = wait([control, child_died, *held])
            for pid, signals in signal_lines.items():
                if signals in ready:
                    _obey(pid, signals)
            if child_died in ready:
                child_died.recv(4096)
                _reap(signal_lines)
            if control in ready:
                _, descriptors, _, _ = socket.recv_fds(control, 1, 2)
                if not descriptors:
                    return
                channel: Connection = Connection(descriptors[0])
                signals = Connection(descriptors[1])
                server = os.getpid()
                if (pid := os.fork()) == 0:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    for inherited in (control, child_died, notify, signals, *signal_lines.values()):
                        inherited.close()  # type: ignore[attr-defined]
                    _work(channel, server, imports)
                channel.close()
                signal_lines[pid] = signals
                with contextlib.suppress(OSError):
                    signals.send(pid)
    finally:
        for pid in signal_lines:
            _kill(pid)
        for pid in signal_lines:
            os.waitpid(pid, 0)


def _obey(pid: int, signals: Connection) -> None:
    try:
        os.kill(pid, signals.recv())
    except (EOFError, OSError):
        _kill(pid)
        signals.close()


def _kill(pid: int) -> None:
    """The worker and whatever it started."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, for a zombie
            kill(pid, signal.SIGKILL)


def _reap(signal_lines: dict[int, Connection]) -> None:
    for pid in list(signal_lines):
        if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            _kill(pid)  # while its id cannot yet be reused
            status = os.waitpid(pid, 0)[1]
            with contextlib.suppress(OSError), signal_lines.pop(pid) as signals:
                signals.send(os.waitstatus_to_exitcode(status))


def _work(channel: Connection, server: int, imports: bytes | None) -> NoReturn:
    try:
        reads.start_in_worker()
        os.setpgid(0, 0)
        if sys.platform == "linux":  # ends the worker even if the server is killed
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == server:
            with contextlib.suppress(OSError):  # out of memory, the kernel should pick a worker
                Path("/proc/self/oom_score_adj").write_text("1000")
            scratch, environment, job = channel.recv()
            _settle_in(scratch, environment, channel)
            channel.send(_run(job, imports, scratch))
            while True:  # until the client hangs up. What these jobs read is not known whole.
                channel.send(_run(channel.recv(), None, scratch))
    finally:
        os._exit(0)


def _settle_in(scratch: str, environment: dict[str, str], channel: Connection) -> None:
    log = os.open(Path(scratch, "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(environment, TMPDIR=scratch)
    tempfile.tempdir = scratch
    protocol.channel = channel


def _run(job: bytes, imports: bytes | None, scratch: str) -> Finished:
    assert protocol.channel is not None
    try:
        for event in pickle.loads(job)():  # only now, since loading it may import modules
            protocol.channel.send(event)
    except UsageError as error:
        return Finished(usage_error=str(error))
    except BaseException as error:
        error.__notes__ = []  # the last line is the headline, and JAX adds advice there
        return Finished(traceback=traceback.format_exc())
    if imports and (own := reads.take_log()):
        return Finished(reads=reads.Logs(imports, own, str(Path(scratch).parent)))
    return Finished()


def main() -> NoReturn:
    descriptor, scratch, *preload = sys.argv[1:]
    del sys.argv[1:]
    try:
        serve(socket.socket(fileno=int(descriptor)), scratch, preload)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
