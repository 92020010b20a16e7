"""Lets a case keep its numbers when it, or one of its weights, gets a new name.

Names seed the data only once. From then on the golden holds the seeds.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xla_golden import hlo
from xla_golden.engine import snapshots, tracing
from xla_golden.engine.task import Task
from xla_golden.errors import BadGoldenError, CaseError
from xla_golden.frontends.base import Traced, UsesStoredData
from xla_golden.hlo import dataflow
from xla_golden.numerics import data
from xla_golden.protos.lowered import Lowered
from xla_golden.store import git, known_elements, renames
from xla_golden.store.folder import GOLDEN, KNOWN_SUFFIX, Folder
from xla_golden.store.golden import Golden
from xla_golden.store.renames import Renamed
from xla_golden.verdict.stages import Stage
from xla_golden.workers import temporary
from xla_golden.workers.protocol import enter_stage


@dataclass(frozen=True)
class Stored:
    """What is stored for a case, under the names that its weights have now."""

    #: Its folder has the files as they read under the new names.
    task: Task
    golden: Golden | None
    renamed: Renamed | None = None


def seed(task: Task, golden: Golden | None) -> str:
    """Returns the id that seeds the case's data: the one under which it was first recorded."""
    return (golden and golden.seed) or task.listing.id


def former_id(task: Task, golden: Golden | None) -> str | None:
    """Asks git from where a golden has moved that is too old to hold its seed.

    Only `record` may act on it, since a verdict must be the same in a clone without history.
    """
    if golden is None or golden.seed or task.build:
        return None
    place = git.moved_from(task.settings.goldens, f"{task.listing.id}/{GOLDEN}")
    return place and place.removesuffix(f"/{GOLDEN}")


@contextlib.contextmanager
def followed(task: Task, program: Traced, golden: Golden | None) -> Iterator[Stored]:
    """Does as `adopt`, also for the files beside the golden. None of them is changed."""
    if golden is None or (renamed := adopt(program, golden)) is None:
        yield Stored(task, golden)
        return
    with temporary.folder() as scratch:
        draft = task.folder.draft_in(scratch)
        for name, text in files_with_new_names(task.folder, golden, renamed).items():
            draft.write(name, text)
        yield Stored(replace(task, folder=draft), renamed.golden, renamed)


def adopt(program: Traced, golden: Golden) -> Renamed | None:
    """Gives the program the golden's generated weights. Returns the renaming, if there was one.

    A captured program gets all the golden's data.
    """
    if program.data.shapes_only or not golden.has_data:
        return None
    if isinstance(program, UsesStoredData):
        program.use_stored(golden.data)
        return None
    renamed = None
    if renames.has_other_names(golden, program.data):
        enter_stage(Stage.LOWERING)
        with contextlib.suppress(CaseError):  # the caller lowers it too, and reports that
            text = tracing.lowered_snapshot(program, program.lower()).body
            renamed = renames.find(golden, program.data, text, program.idle_names())
    stored = renamed.golden if renamed else golden
    program.data = data.with_recorded_recipes(program.data, stored.data, golden.seed)
    return renamed


def only_names_changed(lowered: Lowered, text: str, golden: Golden) -> bool:
    """Whether only the names and the order of its data differ. `text` is its review form."""
    before, after = ((each.parameters, each.results) for each in (golden.lowered, lowered))
    return before != after and dataflow.same_but_for_names(golden.hlo, text)


def files_with_new_names(folder: Folder, old: Golden, renamed: Renamed) -> dict[str, str]:
    """Returns the new text of the snapshots, and of the files about known faults."""
    new, files = renamed.golden, {}
    outputs = renames.output_names(old, new)
    for name in folder.own_files():
        with contextlib.suppress(BadGoldenError):  # its own comparison reports that
            if name.endswith(KNOWN_SUFFIX) and (wrong := known_elements.read(folder, name, old)):
                elements = {outputs.get(output, output): each for output, each in wrong.items()}
                files[name] = known_elements.text_of(elements, new)
            elif name.endswith(".hlo") and (snapshot := folder.snapshot(name)):
                notes = dict(snapshot.notes)
                if notes.get("program") == snapshots.program_digest(old.hlo):
                    notes["program"] = snapshots.program_digest(new.hlo)
                snapshot = hlo.relabelled(replace(snapshot, notes=notes), renamed.weights)
                files[name] = snapshot.render()
    return files
