"""Counts false alarms on seeded random healthy programs: tools/measure_false_alarms.py COUNT."""

import importlib
import statistics
import sys
from pathlib import Path


def main(count: int, first: int = 0) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    answers_for = importlib.import_module("direct").Answers
    random_program = importlib.import_module("random_programs").random_program
    alarms, shares = 0, []
    for seed in range(first, first + count):
        program, inputs, description = random_program(seed)
        answers = answers_for(program, *inputs)
        got = {"values": answers.compiled["values"]}
        shares.append(answers.budget_used(got))
        if found := answers.alarms():
            alarms += 1
            print(description, *found, sep="\n")
    print(
        f"{alarms} of {count} programs raised an alarm. The worst element used "
        f"{statistics.median(shares):.0%} of its budget in the median program, and "
        f"{statistics.quantiles(shares, n=20)[-1]:.0%} at the 95th percentile."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or ["500"]))
