"""Uses a backend as the workflows do. It runs in a worker, and the test judges what it saw."""

import functools

from xla_golden.backends import registry
from xla_golden.cases import importing as cases
from xla_golden.store.folder import Folder


def observe(platform, settings, listing):
    backend = registry.start(platform)
    backend.self_test()
    golden = Folder(settings.goldens / listing.id).golden()
    lowered, trace = golden.lowered, None
    if platform.traces:
        from xla_golden.engine import tracing
        from xla_golden.frontends.tensorflow import lower

        source = tracing.Source(functools.partial(cases.build, settings, listing), settings.root)
        trace = yield from tracing.traced(source, listing.id, backend.device)
        lowered, _ = lower.lower(trace)
    executable = backend.compile(lowered, trace)
    arrays = {name: array.copy() for name, array in golden.data.arrays.items()}
    doubled = {name: array * 2 for name, array in arrays.items()}
    runs = [executable.run(each) for each in (arrays, doubled, arrays) if backend.target.runs]
    yield backend.target, runs, arrays, executable.optimized()
