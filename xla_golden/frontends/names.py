"""Names for inputs, weights and outputs that do not depend on what else a process has built."""

import gc
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

_COUNTED = re.compile(r"(.+?)(?:_(\d+))?")


def input_name(path: tuple[Any, ...]) -> str:
    """By position, so that renaming a function's argument changes nothing."""
    return ".".join(map(str, ("input", *path)))


def output_name(path: tuple[Any, ...]) -> str:
    """`output`, `output.1`, or the key under which a dict holds it."""
    keyed = bool(path) and isinstance(path[0], str) and path[0] != ""
    return ".".join(map(str, path if keyed else ("output", *path)))


def numbered_outputs(count: int) -> tuple[str, ...]:
    return ("output",) if count == 1 else tuple(output_name((i,)) for i in range(count))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with `#2`, `#3` added to any that is repeated or taken."""
    used, result = set(taken), []
    repeats: dict[str, int] = defaultdict(lambda: 1)
    for name in names:
        unique = name
        while unique in used:
            repeats[name] += 1
            unique = f"{name}#{repeats[name]}"
        used.add(unique)
        result.append(unique)
    return result


def counter_remover(paths: Iterable[str], counters: Mapping[str, int]) -> Callable[[str], str]:
    """A function that renumbers Keras' automatic names as if these were the only layers.

    With `dense_7` and `dense_9` among `paths`, it turns those into `dense` and `dense_1`, also
    inside an optimizer's `dense_9_kernel_momentum`.
    """
    numbers: dict[str, dict[int, str]] = defaultdict(dict)
    for part in {part for path in paths for part in path.split("/") if part}:
        if found := _COUNTED.fullmatch(part):
            stem, number = found[1], int(found[2] or 0)
            if number < counters.get(stem, 0):
                numbers[stem][number] = part
    renamed = {
        by_number[number]: f"{stem}_{rank}" if rank else stem
        for stem, by_number in numbers.items()
        for rank, number in enumerate(sorted(by_number))
    }
    changed = sorted((old for old, new in renamed.items() if old != new), key=len, reverse=True)
    if not changed:
        return lambda text: text
    pattern = re.compile(
        rf"(?<![^\W_])(?:{'|'.join(map(re.escape, changed))})(?![^\W_]|_\d+(?![^\W_]))"
    )
    return lambda text: pattern.sub(lambda found: renamed[found[0]], text)


def idle(used: Iterable[str]) -> set[str]:
    """Returns the names of the layers and variables that exist, but are not among `used`."""
    keras, tf = sys.modules.get("keras"), sys.modules.get("tensorflow")
    kinds = (keras.Layer, keras.Variable) if keras else ()
    kinds += (tf.Module, tf.Variable) if tf else ()
    gc.collect()
    living = (each for each in gc.get_objects() if issubclass(type(each), kinds))
    found = (getattr(each, "path", None) or getattr(each, "name", "") for each in living)
    names = {name.removesuffix(":0") for name in found if isinstance(name, str)}
    # A layer's path has its parents' names too, but only once it is built.
    names |= {part for name in names for part in name.split("/")}
    return names - {part for name in used for part in (name, *name.split("/"))}
