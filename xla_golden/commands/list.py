"""`list`."""

import typer

from xla_golden.backends import registry
from xla_golden.cache.jobs import Cache
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import listing
from xla_golden.engine.runner import Runner
from xla_golden.reports import json_report
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, Folder


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    json_file: options.Json = None,
) -> None:
    """List the cases that `check` would take with these options, with their tags."""
    output.clear(json_file)
    settings = options.settings_with(timeout=timeout)
    traced = any(
        registry.platform_named(name, settings).traces
        for name in platform or settings.default_platforms
    )
    with Runner(settings, Cache(settings.root), reuse=True) as runner:
        chosen = listing.chosen(runner, options.selection_of(cases, tag), traced)
    rows = []
    width = max(len(each.id) for each in chosen)
    for each in chosen:
        folder = Folder(settings.goldens / each.id)
        state = "recorded" if folder.has(GOLDEN) else "not recorded"
        state = "no reference" if folder.has(FAILED_RECORD) else state
        tags = each.declarations.tags
        rows.append({"case": each.id, "tags": tags, "golden": state, "error": each.error or None})
        rest = f"error: {each.error}" if each.error else f"{state:12}  {' '.join(tags)}"
        output.show(f"{each.id:{width}}  {rest}".rstrip())
    if json_file:
        output.write(json_file, json_report.dumps({"cases": rows}))
    raise typer.Exit(int(any(each.error for each in chosen)))
