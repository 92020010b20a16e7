"""The commands. To add one, write a module with a function `command`, or a folder with a `cli.py`
that has one, and give it a line here. Typer makes the options of its arguments.
"""

#: Each command's module, and its line in `--help`, which imports none of them.
COMMANDS = {
    "init": ("init.cli", "Set a project up, with an example case or the case for a model."),
    "setup": ("setup", "Install the reference, for a project without TensorFlow."),
    "capture": ("capture.cli", "Make cases of all that a test suite or a script compiles."),
    "import": ("import_", "Make cases of HLO and StableHLO files, and of XLA's dumps."),
    "record": ("record", "Write or refresh goldens and HLO snapshots."),
    "check": ("check", "Recompile, and compare outputs and HLO with the goldens."),
    "diff": ("diff.cli", "Show how the goldens differ from a git revision."),
    "explain": ("explain.cli", "Find where a failing case goes wrong, and write a reproducer."),
    "hunt": ("hunt.cli", "Look for new faults of XLA's in variants of the goldens."),
    "list": ("list", "List the cases, with their tags."),
    "show": ("show", "Print what goldens hold."),
    "report": ("report", "Merge the results of shards and platforms into one report."),
    "matrix": ("matrix", "Check the goldens under several builds of TensorFlow or jaxlib."),
    "compare": ("compare", "Compare two configs, platforms or builds."),
    "bisect": ("bisect", "Find the release, or the night, in which a case changed."),
    "bench": ("bench.cli", "Measure compile time, run time and memory."),
    "audit": ("audit.cli", "Plant small faults, and count those that the goldens catch."),
    "doctor": ("doctor", "Say which platforms this machine can run."),
}
