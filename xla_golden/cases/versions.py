"""Version ranges such as ">=2.20,<2.22" or "jaxlib<0.11".

`packaging` would do, but replay must work on machines that lack it.
"""

import difflib
import operator
import re

#: Backends from other packages may have others.
_COMPILERS = ("tensorflow", "jaxlib", "libtpu")
#: Stands for the compiler of a PJRT plugin, which does not say what version it is.
PLUGIN = "plugin"
_RANGE = re.compile(r"\s*([A-Za-z][\w-]*)?\s*(.*)")
_CLAUSE = re.compile(r"\s*(==|!=|<=|>=|<|>)?\s*(\d+(?:\.\d+)*)(?:\.\*)?\s*")
_OPERATORS = {
    None: operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


def contains(versions: str, compiler: str) -> bool:
    """Whether `compiler` ("tensorflow 2.22.0") is in the range.

    A bound is compared on as many parts as it has, so "==2.19" and "<=2.19" include 2.19.1.
    A range that names no compiler and has a bound of 2.x is TensorFlow's, and not jaxlib's.
    A plugin is in no range. Of a compiler with several packages ("jaxlib 0.10.2, libtpu 0.0.42"),
    a range is about the one that it names, or else about the first.
    """
    wanted, rest = _RANGE.findall(versions)[0]
    packages = [each.partition(" ") for each in compiler.split(", ")]
    name, _, version = next((each for each in packages if each[0] == wanted), packages[0])
    parts = [*map(int, re.findall(r"\d+", version)[:4]), 0, 0, 0]
    if wanted not in _COMPILERS and (near := difflib.get_close_matches(wanted.lower(), _COMPILERS)):
        raise ValueError(f"'{versions}' names no known compiler. Did you mean '{near[0]}'?")
    verdicts = [wanted in ("", name), name != PLUGIN]
    for text in rest.split(",") if rest or not wanted else []:
        if not (clause := _CLAUSE.fullmatch(text)):
            raise ValueError(
                f"'{versions}' is not a version range; write one like '>=2.20,<2.22' or "
                "'jaxlib<0.11'"
            )
        bound = [int(part) for part in clause[2].split(".")]
        verdicts.append(bool(wanted) or name != "jaxlib" or bound[0] != 2)
        verdicts.append(_OPERATORS[clause[1]](parts[: len(bound)], bound))
    return all(verdicts)
