"""What a job's reads make it depend on, and whether those things have changed since."""

import hashlib
import os
import pickle
import stat
import sys
import time
from collections.abc import Iterable, Mapping

from xla_golden.cache import files
from xla_golden.workers import reads
from xla_golden.workers.reads import Kind, Read

#: By a read's kind and name, such as "c/data/x.npy", what it gave: for a file, its digest.
Dependencies = dict[str, str]

#: Some file systems count in whole seconds. Only after that does a further write get a new stamp.
_SETTLED_SECONDS = 2
#: A larger file, such as a whole dataset, is not hashed: it counts as changed if its stamp has.
_MOST_BYTES_HASHED = 4 << 30
ABSENT, _STREAM = "absent", "stream"
#: Stands for what a read gave where that cannot be told. It never equals a present state.
_UNKNOWN = "unknown"
#: Keras' first import on a machine writes this to ~/.keras/keras.json. It is as good as no file.
_KERAS_DEFAULTS = files.digest(
    b'{\n    "floatx": "float32",\n    "epsilon": 1e-07,\n    "backend": "tensorflow",\n'
    b'    "image_data_format": "channels_last"\n}'
)


def relevant(log: bytes, scratch: str) -> list[Read]:
    """Returns the reads in a log, less those of temporary files, bytecode and the kernel's."""
    ignored = (f"{scratch}/", f"{os.path.realpath(scratch)}/", "/proc/", "/sys/")
    found = []
    for read in reads.parse(log):
        path = f"{read.name}/"
        if "/../" not in path and (path.startswith(ignored) or "/__pycache__/" in path):
            continue
        # Python only asks about a module's source, and then runs its bytecode.
        source = read.kind == Kind.PRESENCE and read.name.endswith((".py", "/keras.json"))
        if not (read.kind == Kind.PRESENCE and read.name.endswith("/.keras")):
            found.append(read._replace(kind=Kind.CONTENT) if source else read)
    return found


def written(log: bytes, scratch: str) -> list[str]:
    """Returns the files that have changed, come or gone since the job first opened them."""
    opened = (each for each in relevant(log, scratch) if each.kind == Kind.CONTENT)
    return [
        each.name
        for each in opened
        if _identity(each.name).partition(" ")[2] != each.stamp
        and (os.path.isfile(each.name) or not os.path.exists(each.name))
    ]


def describe(key: str) -> str:
    """Says in words that a dependency has changed."""
    kind, name = key[0], key[1:]
    if kind == Kind.UNTRACEABLE:
        return f"it {name}"
    if kind == Kind.VARIABLE and name == reads.EVERY_VARIABLE:
        return "it reads all environment variables, and one changed"
    if kind == Kind.VARIABLE:
        return f"the environment variable {name} changed"
    if f"{name}/".startswith(reads.INSTALLED):
        return f"the installed packages changed, at {name}"
    name = name.removeprefix(f"{os.getcwd()}/")
    return f"a file came or went in {name}" if kind == Kind.LISTING else f"{name} changed"


class Inspector:
    """Tells what a read would give now. Safe to use from several threads.

    It hashes a file again only if its stamp has changed, as TensorFlow alone is a gigabyte.
    """

    def __init__(self) -> None:
        self._name = f"digests-{files.digest(os.fsencode(sys.prefix))}"
        stored = files.read(self._name)
        #: By a file's device and stamp, its digest and its path.
        self._digests: dict[str, tuple[str, str]] = pickle.loads(stored) if stored else {}
        self._added = False

    def save(self) -> None:
        if self._added:
            self._added = False
            digests = self._digests.copy().items()
            current = {key: each for key, each in digests if key == _identity(each[1])}
            files.write(self._name, pickle.dumps(current))

    def dependencies(self, made: Iterable[Read], variables: Mapping[str, str]) -> Dependencies:
        """Returns what the reads gave, in a process that inherited these variables."""
        found: Dependencies = {}
        for read in made:
            state = self.state(key := read.kind + read.name, variables)
            known = found.get(key) != _UNKNOWN and _gave(read, state)
            found[key] = state if known else _UNKNOWN
        return {
            key: state
            for key, state in found.items()  # a file's content says whether it is there
            if key[0] != Kind.PRESENCE or state == _UNKNOWN or Kind.CONTENT + key[1:] not in found
        }

    def first_change(self, dependencies: Dependencies) -> str | None:
        """Returns the first dependency that is no longer as it was."""
        return next(
            (key for key, was in dependencies.items() if self.state(key, os.environ) != was), None
        )

    def state(self, key: str, variables: Mapping[str, str]) -> str:
        kind, name = key[0], key[1:]
        if kind == Kind.UNTRACEABLE:
            return ABSENT
        if kind == Kind.VARIABLE:  # as a digest, since a value may be a secret
            everything = name == reads.EVERY_VARIABLE
            value = sorted(variables.items()) if everything else variables.get(name)
            return files.digest(ascii(value).encode())
        try:
            if kind == Kind.LISTING:
                return _listing_state(name)
            return self._path_state(name, opened=kind == Kind.CONTENT)
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT
        except OSError as error:
            return f"error {error.errno}"

    def _path_state(self, path: str, opened: bool) -> str:
        status, link = os.lstat(path), ""
        if stat.S_ISLNK(status.st_mode):
            link = ascii(os.readlink(path))
            if not os.path.exists(path):
                return f"a broken link{link}"
            status = os.stat(path)
        details = f"{link} {status.st_mode:o} {status.st_uid}:{status.st_gid}"
        if stat.S_ISDIR(status.st_mode) or stat.S_ISCHR(status.st_mode):
            return f"no file{details}"
        if not stat.S_ISREG(status.st_mode):
            return _STREAM if opened else f"no file{details}"
        if not opened:
            return f"{status.st_size} bytes{details}"
        digest = self._digest(path, status)
        is_default = digest == _KERAS_DEFAULTS and path.endswith("/keras.json")
        return ABSENT if is_default else digest + details

    def _digest(self, path: str, status: os.stat_result) -> str:
        key = f"{status.st_dev} {reads.stamp(status)}"
        if known := self._digests.get(key):
            return known[0]
        if status.st_size > _MOST_BYTES_HASHED:
            return key
        settled = time.time() - status.st_ctime > _SETTLED_SECONDS
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        if settled and _identity(path) == key:
            self._digests[key], self._added = (digest, path), True
        return digest


def _listing_state(folder: str) -> str:
    """A listing also tells which names are folders and links, with no further read."""
    with os.scandir(folder) as entries:
        found = [
            (each.name, each.is_dir(follow_symlinks=False), each.is_symlink())
            for each in entries
            if each.name != "__pycache__"
        ]
    return files.digest(ascii(sorted(found)).encode())


def _identity(path: str) -> str:
    """Returns a text that changes whenever the file or folder does; empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_dev} {reads.stamp(status)}"


def _gave(read: Read, state: str) -> bool:
    """Whether the read gave what it would give now. Not if the file was written meanwhile."""
    if read.kind == Kind.UNTRACEABLE or state == _STREAM:
        return False
    if read.kind == Kind.VARIABLE or (state == ABSENT and not read.stamp):
        return True
    now = _identity(read.name).partition(" ")[2]
    if state.startswith("no file"):  # what is in a folder was not read, so only its inode counts
        return now.split()[:1] == read.stamp.split()[:1]
    return now == read.stamp or (read.kind == Kind.LISTING and _only_gained_bytecode(read.name))


def _only_gained_bytecode(folder: str) -> bool:
    """The first import from an installed package's folder makes `__pycache__` in it."""
    try:
        newest = os.stat(f"{folder}/__pycache__").st_ctime_ns >= os.stat(folder).st_ctime_ns
    except OSError:
        return False
    return newest and f"{folder}/".startswith(reads.INSTALLED)
