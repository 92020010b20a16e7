"""The steps of a record or a check, as crash reports name them.

`xg.Known(match=...)` is held against these words, so they never change.
"""

import enum


class Stage(enum.StrEnum):
    READING_GOLDEN = "reading the golden"
    BUILDING = "building the model"
    TRACING = "tracing"
    LOADING_HLO_TOOLS = "loading the HLO tools"
    READING_HLO_FILE = "reading the HLO file"
    PINNING = "finding the weights in the model's file"
    LOWERING = "lowering"
    LOADING_INTERPRETER = "loading the interpreter"
    INTERPRETING = "running the interpreter"
    MEASURING = "measuring budgets"
    EAGER = "running the program eagerly"
    SAME_AS = "running its same_as"
    WRITING_GOLDEN = "writing the golden"
    COMPILING = "compiling"
    COMPILING_AND_RUNNING = "compiling and running"
    RUNNING = "running"
    COMPARING = "comparing outputs"
    READING_OPTIMIZED = "reading the optimized HLO"
    CHECKING_EXPECTATIONS = "checking the rules about the HLO"
