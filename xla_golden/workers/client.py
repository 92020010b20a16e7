"""Starts a server, and hands it jobs from any number of threads."""

import contextlib
import copy
import functools
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from xla_golden.errors import UsageError
from xla_golden.workers import resources, temporary
from xla_golden.workers.devices import Device
from xla_golden.workers.protocol import Job, T, retried
from xla_golden.workers.worker import Cause, Outcome, Worker, tail

# By its path, since the package may be neither installed nor in the current folder.
_BOOTSTRAP = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); import xla_golden; "
    "del sys.path[0]; from xla_golden.workers.server import main; main()"
)


class Pool:
    """Use it in a `with`: leaving that ends every process, and removes every temporary file.

    With `tracer`, the shared library built from `reads.TRACER`, outcomes say what their jobs read.
    """

    def __init__(
        self,
        preload: Sequence[str],
        environment: Mapping[str, str],
        timeout: float,
        memory_limit: float | None = None,
        tracer: bytes | None = None,
    ) -> None:
        self._timeout = timeout
        self._memory_limit = memory_limit * 1e9 if memory_limit else 0.75 * resources.memory_bytes()
        self._device: Device | None = None
        self._cleanup = contextlib.ExitStack()
        try:
            self._scratch = self._cleanup.enter_context(temporary.folder())
        except OSError as error:
            raise UsageError(f"{error.strerror}. Free some space, or set TMPDIR.") from error
        self._control, theirs = socket.socketpair()
        self._sending = threading.Lock()
        self._closed = False
        command = [sys.executable, "-P", "-u", "-c", _BOOTSTRAP]
        #: This process's variables, as they were when the server inherited them.
        self.inherited = dict(os.environ)
        variables = {**self.inherited, **environment, "PYTHONHASHSEED": "0"}
        if sys.platform == "darwin":  # which otherwise aborts a fork that uses a system framework
            variables["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
        with theirs, (self._scratch / "log").open("wb") as log, contextlib.ExitStack() as files:
            descriptors = [theirs.fileno()]
            if tracer:
                # A file in memory loads even where the temporary folder is full or allows no code.
                library = files.enter_context(os.fdopen(os.memfd_create("tracer"), "wb", 0))
                library.write(tracer)
                descriptors.append(library.fileno())
                others = variables.get("LD_PRELOAD", "")
                variables["LD_PRELOAD"] = f"{others}:/proc/self/fd/{library.fileno()}"
            self._server = subprocess.Popen(
                [*command, str(theirs.fileno()), str(self._scratch), *preload],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                env=variables,
                start_new_session=True,  # Ctrl-C is the client's to handle
            )

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        try:
            self._server.wait(1)
        except subprocess.TimeoutExpired:  # still importing
            self._server.kill()
            self._server.wait()
        self._control.close()
        self._cleanup.close()

    def using(self, device: Device) -> "Pool":
        """Returns a view of this pool, in which a worker holds the device until it has exited."""
        view = copy.copy(self)
        view._device = device
        return view

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder in which a job can leave files for its caller."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def run(self, job: Job[T], environment: Mapping[str, str] | None = None) -> Outcome[T]:
        """Runs a job in a fresh worker. `environment` is set there before the job starts."""
        with self.started(job, environment) as worker:
            return worker.advance()

    def run_with_retry(
        self,
        job: Job[T],
        environment: Mapping[str, str] | None = None,
        first: Outcome[T] | None = None,
    ) -> list[Outcome[T]]:
        """Runs a job, and once more if its worker dies. Returns the outcome of every try.

        The first death still counts. The second try tells a kill from outside from a fault.
        `first` is the outcome of a try that has been made already.
        """
        first = first or self.run(job, environment)
        if first.death is None or first.death.cause is Cause.EXCEPTION:
            return [first]
        return [first, self.run(functools.partial(retried, job), environment)]

    @contextlib.contextmanager
    def started(
        self, job: Job[T], environment: Mapping[str, str] | None = None
    ) -> Iterator[Worker[T]]:
        """Starts a job that pauses. Leaving the block ends its worker."""
        (channel, far_channel), (signals, far_signals) = Pipe(), Pipe()
        with channel, signals, self.scratch() as scratch, contextlib.ExitStack() as stack:
            if self._device:
                stack.enter_context(self._device.held(lambda: self._server.poll() is None))
            try:
                with far_channel, far_signals, self._sending:
                    socket.send_fds(
                        self._control, [b"j"], [far_channel.fileno(), far_signals.fileno()]
                    )
                pid = signals.recv()
                if self._device:
                    stack.callback(_wait_for_exit, signals, self._timeout)
                channel.send((str(scratch), dict(environment or {}), pickle.dumps(job)))
                yield Worker(
                    pid, channel, signals, scratch / "log", self._timeout, self._memory_limit
                )
            except (EOFError, OSError) as error:
                log = "" if self._closed else tail(self._scratch / "log")
                raise UsageError(
                    "The process that starts workers has ended. Check that the compiler's "
                    f"packages can be imported.\n{log}"
                ) from error


def _wait_for_exit(signals: Connection, timeout: float) -> None:
    """Ends a worker. The server answers on this line, or closes that, once the process is gone."""
    with contextlib.suppress(OSError):
        signals.send(signal.SIGKILL)
        signals.poll(timeout)
