"""Takes out what follows the host's core count or the stopwatch of a GPU's autotuner.

Every entry names its exact place. A key of the same name elsewhere, as in the options of
a user's custom call, has a meaning of its own and stays.
"""

import json
import re
from functools import lru_cache

from xla_golden.hlo import syntax
from xla_golden.hlo.module import Attributes, Computation, Instruction

_PARTITIONS = "outer_dimension_partitions"
_GEMM = ("selected_algorithm", "autotune_workspace_size")
_TUNED = {
    (): (_PARTITIONS,),
    ("fusion_backend_config",): ("triton_gemm_config", "block_level_fusion_config"),
    ("fusion_backend_config", "cudnn_fusion_config"): ("plan_id",),
    ("native_emitter_backend_config",): ("unroll_factor",),
    ("gemm_backend_config",): _GEMM,
    ("grouped_gemm_backend_config", "gemm_backend_config"): _GEMM,
    ("cudnn_conv_backend_config",): ("algorithm",),
    ("cudnn_fmha_backend_config",): ("algorithm",),
    ("cudnn_norm_backend_config",): ("algorithm",),
}
_SCRATCH = re.compile(r", ([us]8)\[\d+\](\{0\})?\)$")
_TILE = re.compile(r'\{"sizes":\[["\d,]*\]\}')
_LIBRARIES = ('"__cublas$', '"__cudnn$')


@lru_cache(maxsize=4096)
def untuned(attributes: Attributes) -> Attributes:
    """An instruction's or a module's attributes."""
    kept = []
    for key, value in attributes:
        if key == "backend_config":
            value = _backend_config(value)
        elif key == "frontend_attributes" and value[0] == "{" and value[-1] == "}":
            value = _frontend_attributes(value)
        if value:
            kept.append((key, value))
    return tuple(kept)


def _frontend_attributes(text: str) -> str:
    try:
        items = sorted(syntax.split(text[1:-1]))
    except ValueError:
        return text
    items = [item for item in items if not item.startswith("fingerprint_before_lhs=")]
    return "{" + ",".join(items) + "}" if items else ""


def _backend_config(text: str) -> str:
    try:
        # Older versions print the JSON as a string.
        source = syntax.unquote(text) if text.startswith('"{') else text
        syntax.split(source)  # refuses deep nesting
        config = json.loads(source, parse_int=lambda s: -0.0 if s == "-0" else int(s))
    except ValueError:
        return text
    if not isinstance(config, dict):
        return text
    for path, keys in _TUNED.items():
        section: object = config
        for name in path:
            section = section.get(name) if isinstance(section, dict) else None
        if isinstance(section, dict):
            for key in keys:
                section.pop(key, None)
    return json.dumps(config, sort_keys=True, separators=(",", ":")) if config else ""


def without_tile(attributes: Attributes) -> Attributes:
    """A dot's attributes. In a Triton fusion, its whole backend config is a tile size."""
    return tuple(p for p in attributes if p[0] != "backend_config" or not _TILE.fullmatch(p[1]))


def without_scratch(each: Instruction) -> str:
    """A custom call's shape. The size of cuBLAS's and cuDNN's workspace follows the algorithm."""
    if (each.attribute("custom_call_target") or "").startswith(_LIBRARIES):
        return _SCRATCH.sub(r", \1[?]\2)", each.shape)
    return each.shape


def unwrapped(call: Instruction, callee: Computation) -> Instruction | None:
    """The op in a call that exists only to spread it over cores, as older CPU backends add."""
    root = callee.instructions[callee.root]
    if f'"{_PARTITIONS}":["' not in (root.attribute("backend_config") or ""):
        return None
    parameters = [each.name for each in callee.parameters()]
    if (
        len(callee.instructions) != len(parameters) + 1
        or len(parameters) != len(call.operands)
        or set(parameters) != set(root.operands)
        or root.shape != call.shape
        or root.after
        or any(pair not in root.attributes for pair in untuned(call.attributes))
    ):
        return None
    outer = dict(zip(parameters, call.operands, strict=True))
    operands = tuple(outer[name] for name in root.operands)
    origin = root.origin or call.origin
    return root._replace(name=call.name, operands=operands, after=call.after, origin=origin)
