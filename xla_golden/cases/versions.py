"""Version ranges such as ">=2.20,<2.22" or "jaxlib<0.11"."""

import difflib
import re

from packaging.specifiers import Specifier
from packaging.version import Version

#: Backends from other packages may have others.
_COMPILERS = ("tensorflow", "jaxlib", "libtpu")
#: Stands for the compiler of a PJRT plugin, which does not say what version it is.
PLUGIN = "plugin"


def contains(versions: str, compiler: str) -> bool:
    """Whether `compiler` ("tensorflow 2.22.0") is in the range.

    A bound is compared on as many parts as it has, so "==2.19" and "<=2.19" include 2.19.1.
    A range that names no compiler and has a bound of 2.x is TensorFlow's, and not jaxlib's.
    A plugin is in no range. Of a compiler with several packages ("jaxlib 0.10.2, libtpu 0.0.42"),
    a range is about the one that it names, or else about the first.
    """
    wanted, rest = re.findall(r"\s*([A-Za-z][\w-]*)?\s*(.*)", versions)[0]
    packages = [each.partition(" ") for each in compiler.split(", ")]
    name, _, version = next((each for each in packages if each[0] == wanted), packages[0])
    parts = [*re.findall(r"\d+", version), "0", "0", "0"]
    if wanted not in _COMPILERS and (near := difflib.get_close_matches(wanted.lower(), _COMPILERS)):
        raise ValueError(f"'{versions}' names no known compiler. Did you mean '{near[0]}'?")
    verdicts = [wanted in ("", name), name != PLUGIN]
    for text in map(str.strip, rest.split(",") if rest or not wanted else []):
        try:
            clause = Specifier(("==" if text[:1].isdigit() else "") + text.removesuffix(".*"))
            bound = Version(clause.version).release
        except ValueError:
            raise ValueError(
                f"'{versions}' is not a version range; write one like '>=2.20,<2.22' or "
                "'jaxlib<0.11'"
            ) from None
        verdicts.append(bool(wanted) or name != "jaxlib" or bound[0] != 2)
        verdicts.append(clause.contains(".".join(parts[: len(bound)])))
    return all(verdicts)
