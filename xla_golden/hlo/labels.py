"""The labels in a review form: the names of the program's parameters and results."""

import re
from collections.abc import Mapping
from dataclasses import replace

from xla_golden.hlo import syntax
from xla_golden.hlo.interface import ALIASED
from xla_golden.hlo.listing import ENTRY
from xla_golden.hlo.naming import parameter_name
from xla_golden.hlo.renaming import same_program, with_names
from xla_golden.hlo.snapshot import Snapshot

_PARAMETER = re.compile(rf"^  (%{syntax.NAME}) = \S+ parameter\(({syntax.STRING})\)", re.MULTILINE)
_LABEL = re.compile(rf"( parameter\(|  RESULT |{ALIASED}=\{{)({syntax.STRING})")


def parameters_by_use(body: str) -> list[str]:
    """Returns the labels of the parameters that the program uses, in the order of first use."""
    entry = body.partition("\nENTRY ")[2]
    labels = {name: syntax.unquote(label) for name, label in _PARAMETER.findall(entry)}
    words = syntax.NAME_OR_STRING.findall(_PARAMETER.sub("", entry))
    return [labels[word] for word in dict.fromkeys(words) if word in labels]


def relabelled(snapshot: Snapshot, labels: Mapping[str, str]) -> Snapshot:
    """Returns the same program with other labels. `labels` gives the new one for an old one."""
    quoted = {syntax.quote(old): syntax.quote(new) for old, new in labels.items()}
    body = _LABEL.sub(lambda found: found[1] + quoted.get(found[2], found[2]), snapshot.body)
    plain = replace(snapshot, body=body)
    names = {
        name: f"%{parameter_name(syntax.unquote(quoted[label]))}"
        for name, label in _PARAMETER.findall(snapshot.body)
        if label in quoted
    }
    # A parameter is named after its label, unless another instruction has that name.
    named = with_names(plain, {"": {}, f"%{ENTRY}": names})
    return named if same_program(named.body, body) else plain
