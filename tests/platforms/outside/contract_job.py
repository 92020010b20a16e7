"""Uses a backend as the engine does. It runs in a worker, and the test judges what it saw."""

from xla_golden.backends import registry
from xla_golden.engine import tracing
from xla_golden.store.folder import Folder


def observe(platform, settings, listing):
    backend = registry.start(platform)
    backend.self_test()
    golden = Folder(settings.goldens / listing.id).golden()
    lowered, function = golden.lowered, None
    if platform.traces:
        program = tracing.trace(settings, listing, backend.device)
        lowered, function = program.lower(), program.function
    executable = backend.compile(lowered, function)
    arrays = {name: array.copy() for name, array in golden.data.arrays.items()}
    doubled = {name: array * 2 for name, array in arrays.items()}
    runs = [executable.run(each) for each in (arrays, doubled, arrays) if backend.target.runs]
    yield backend.target, runs, arrays, executable.optimized()
