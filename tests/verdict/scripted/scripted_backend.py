"""A backend that does at each step what a script says, and keeps a log of it.

Its cases double a vector, and are told apart by its length. `script/LENGTH.json` has a plan for
each try, such as [{"run": "wrong", "optimized": "die"}, {}].
"""

import json
import os
import signal
from pathlib import Path

from xla_golden.backends.base import HloText, Optimized, Platform, Target
from xla_golden.errors import CompileError, UnsupportedError

PLATFORM = Platform("scripted", "scripted_backend:Scripted", takes_flags=False)
HLO = """HloModule m
ENTRY %main {{
  %x = f32[4]{{0}} parameter(0)
  ROOT %y = f32[4]{{0}} {}(%x)
}}"""


class Scripted:
    target = Target("scripted", "scripted 1.0")
    device = None

    def self_test(self):
        pass

    def compile(self, lowered, trace=None):
        # The output's name is "y" and the length.
        self._name = lowered.results[0]
        script = Path(os.environ["SCRIPT_FOLDER"], f"{self._name[1:]}.json")
        self._log = script.with_suffix(".log")
        tries = self._log.read_text().count("compile") if self._log.exists() else 0
        plans = json.loads(script.read_text()) if script.exists() else []
        self._plan = plans[tries] if tries < len(plans) else {}
        self._act("compile")
        return self

    def run(self, arrays):
        action, doubled = self._act("run"), 2 * arrays["input.0"]
        if isinstance(action, list):  # the elements to get wrong
            doubled[action] += 1
        return {} if action == "silent" else {self._name: doubled + (action == "wrong")}

    def optimized(self):
        action = self._act("optimized")
        text = HLO.format("sine" if action == "wrong" else "cosine")
        return None if action == "silent" else Optimized(HloText(text), {"flops": 4})

    def _act(self, step):
        action = self._plan.get(step, "fine")
        with self._log.open("a") as log:
            print(step, action, file=log)
        if action == "die":
            os.abort()
        if action == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if action == "exit":
            os._exit(0)
        errors = {"skip": UnsupportedError, "refuse": CompileError, "raise": KeyError}
        if isinstance(action, str) and action in errors:
            raise errors[action]("as scripted")
        return action
