"""Chooses what to make the next variant of, and keeps the workers busy."""

import functools
import random
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xla_golden.backends import flags
from xla_golden.cases.case import Listing
from xla_golden.commands.explain.experiments import symptom_of
from xla_golden.commands.explain.samples import Symptom
from xla_golden.commands.hunt import novelty, pieces, repair, variants
from xla_golden.commands.hunt.faults import Suspect, Triage
from xla_golden.commands.hunt.novelty import Features
from xla_golden.commands.hunt.variants import Origin
from xla_golden.engine import frameworks
from xla_golden.engine.suite import Progress
from xla_golden.engine.task import Setup, plan
from xla_golden.protos.lowered import Lowered
from xla_golden.store.folder import GOLDEN, Folder
from xla_golden.verdict.observations import last_of
from xla_golden.workers.worker import Cause, Death

#: A variant is chosen by what was seen up to so many variants before, however many workers run.
_LAG = 64
#: The making of variants waits while more suspects than this do.
_MOST_WAITING = 3
_OPCODE = re.compile(r"[\]})] ([a-z][a-z-]+)\(")
#: The shares of the variants that go on from an earlier one, that stay whole, and that are split.
_GOING_ON, _WHOLE, _SPLIT = 0.4, 0.02, 0.05


class _Plan(NamedTuple):
    case: Listing
    origin: Origin
    setup: Setup
    devices: int
    seed: str


class _Tried(NamedTuple):
    plan: _Plan
    piece: bytes = b""
    #: None if there was no variant, or none that the platform takes.
    features: Features | None = None
    suspect: Suspect | None = None
    #: What kept it from a verdict, and is no fault of the compiler's.
    trouble: Death | None = None


@dataclass
class Search:
    triage: Triage
    cases: Sequence[Listing]
    setups: Sequence[Setup]
    seed: int
    #: How many variants were judged.
    programs: int = 0
    #: For each thing that the compiler was seen to do, how often it was.
    features: Counter[str] = field(default_factory=Counter)
    #: Why variants got no verdict, such as a crash of the interpreter, and how many did.
    troubles: Counter[str] = field(default_factory=Counter)
    #: By feature, the smallest variant that showed it.
    _smallest: dict[str, _Tried] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._runner, self._having = self.triage.runner, defaultdict[str, list[Listing]](list)
        for case in self.cases:
            text = Folder(self._runner.settings.goldens / case.id).lowered_text()
            for opcode in sorted(set(_OPCODE.findall(text)) & repair.RULES.keys()):
                self._having[opcode].append(case)
        self._whole = [
            e for e in self.cases if not (e.declarations.known or e.declarations.tolerances)
        ]

    def run(self, seconds: float, most: int | None, jobs: int, progress: Progress) -> None:
        """Ends after that time, or after `most` variants. Ctrl-C still reports those that wait."""
        end, number = time.monotonic() + seconds, 0
        running, waiting = deque[Future[_Tried]](), deque[Future[None]]()
        trying, triage = ThreadPoolExecutor(jobs), ThreadPoolExecutor(1)
        try:
            while time.monotonic() < end and self.programs != most:
                while len(running) < _LAG:
                    running.append(trying.submit(self._try, self._plan(number := number + 1)))
                if suspect := self._note(running.popleft().result()):
                    waiting.append(triage.submit(self.triage.take, suspect))
                while waiting and (waiting[0].done() or len(waiting) > _MOST_WAITING):
                    waiting[0].result()
                    waiting.popleft()
                progress(self._state(end), 0, 0)
            progress("Finishing the faults that were found", 0, 0)
            trying.shutdown(cancel_futures=True)
            _finish(waiting)
        except BaseException:
            self.triage.stop.set()
            progress("Writing the faults that were found", 0, 0)
            raise
        finally:
            trying.shutdown(cancel_futures=True)
            triage.shutdown()

    def _state(self, end: float) -> str:
        new = sum(not each.known for each in self.triage.faults)
        left = max(end - time.monotonic(), 0) / 60
        return f"Variants: {self.programs:,}. New faults: {new}. Minutes left: {left:.1f}"

    def _plan(self, number: int) -> _Plan:
        rng, settings = random.Random(f"plan {self.seed} {number}"), self._runner.settings
        chance, piece = rng.random(), b""
        if self._smallest and chance < _GOING_ON:
            # Mostly from a small variant that showed something which few others have.
            weights = [1 / self.features[n] / len(each.piece) for n, each in self._smallest.items()]
            first = rng.choices(list(self._smallest.values()), weights)[0]
            case, opcode, piece = first.plan.case, first.plan.origin.opcode, first.piece
        elif not self._having or (self._whole and chance > 1 - _WHOLE):
            case, opcode = rng.choice(self._whole or self.cases), ""
        else:
            opcode = rng.choices(list(self._having), list(map(pieces.weight_of, self._having)))[0]
            case = rng.choice(self._having[opcode])
        task = frameworks.as_expected(self._runner, plan(settings, case, rng.choice(self.setups)))
        setup, devices = task.setup, task.setup.config.devices
        if devices == 1 and setup.platform.partitions and rng.random() < _SPLIT:
            devices = rng.choice((2, 3, 4, 4, 8))
        origin = Origin(task.folder.path / GOLDEN, opcode, piece)
        return _Plan(case, origin, setup, devices, f"{self.seed} {number}")

    def _try(self, planned: _Plan) -> _Tried:
        job = functools.partial(variants.make, planned.origin, planned.seed)
        making = self._runner.run_in_reference(job, batched=True)
        if not (made := making.events):
            return _Tried(planned, trouble=making.death)
        platform, sample = planned.setup.platform, made[0].sample
        given = flags.split(planned.setup.environment["XLA_FLAGS"])
        given = [*(each for each in given if not each.startswith("--xla_dump_")), *novelty.FLAGS]
        attempt = functools.partial(
            novelty.try_out, platform, sample, planned.devices, planned.seed
        )
        outcome = self._runner.run_once(platform, attempt, {"XLA_FLAGS": " ".join(given)}, True)
        symptom = last_of(Symptom, outcome.events)
        if outcome.death and outcome.death.cause in (Cause.CRASH, Cause.TIMEOUT):
            symptom = symptom_of(outcome.death)
        if symptom:
            split = last_of(Lowered, outcome.events)
            setup = replace(planned.setup, config=replace(planned.setup.config, devices=1))
            suspect = Suspect(planned.case, setup, sample, symptom, split.module if split else b"")
            return _Tried(planned, b"", frozenset(), suspect)
        return _Tried(
            planned, made[0].piece, last_of(frozenset, outcome.events), None, outcome.death
        )

    def _note(self, tried: _Tried) -> Suspect | None:
        if tried.trouble:
            self.troubles[tried.trouble.message] += 1
        if tried.features is not None:
            self.programs += 1
            self.features.update(tried.features)
            for each in sorted(tried.features) if tried.piece else ():
                if each not in self._smallest or len(tried.piece) < len(self._smallest[each].piece):
                    self._smallest[each] = tried._replace(features=None)
        return tried.suspect


def _finish(waiting: Iterable[Future[None]]) -> None:
    for each in waiting:
        each.result()
