"""TensorFlow's error messages, cut down to what is the same in every process."""

import re

_TRAILER = re.compile(
    r"The op is created at|Stack trace for op definition|=== Source Location Trace|\n\s*\[\["
    r"|\n\s*tf2xla conversion failed|\n\s*File \"|One approach is to outside compile"
    r"|(Suspected )?Python Code Location"
)
_NOISE = (
    (r"(?s)^.*?Detected at node.*?\n\n(?=\S)", ""),
    (r"\{\{function_node [^}]*\}\}\s*", ""),
    (r"\s*\[Op:__inference[^\]]*\]| name: *$|, metadata=\{[^}]*\}", ""),
    (r"Failed getting HLO text: '?", ""),
    (r"\[\](?= on XLA_)|\[_XlaMustCompile=true[^\]]*\]", ""),
    (r"a?_+inference_\w+?_\d+_*(?:\.\d+)?", "the function"),
    (r"\{\{node ([^}]*)\}\}", r"\1"),
    (r"(?<![\w.])/(?!job:|device:)(?:[^\s/:\"']+/)+([^\s/:\"']+)", r"\1"),
    (r"(compatible with node \S+\))\S+", r"\1"),
    (r"when trying to compile graph the function on", "on"),
    (r"0x[0-9a-f]{6,}", "0x..."),
    (r"\s+", " "),
)


def summary(error: BaseException, limit: int = 600) -> str:
    """One line with no path, address or function counter."""
    text = str(getattr(error, "message", None) or error)
    text = re.sub(*_NOISE[0], text)
    text = _TRAILER.split(text)[0]
    for pattern, replacement in _NOISE[1:]:
        text = re.sub(pattern, replacement, text)
    text = text.strip()
    return text if len(text) <= limit else text[:limit] + "..."
