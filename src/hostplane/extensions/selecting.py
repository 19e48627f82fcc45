"""Label selectors as kubectl's -l takes them."""

import re

from hostplane.errors import InputError
from hostplane.kube.kinds import Object

_VALUE = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?P<key>(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_VALUE})"
_FORMS = {
    "Exists": _KEY,
    "DoesNotExist": rf"!\s*{_KEY}",
    "In": rf"{_KEY}(?:\s*==?\s*(?P<one>{_VALUE}|)|\s+in\s*\((?P<many>[-\w.,\s]+)\))",
    "NotIn": rf"{_KEY}(?:\s*!=\s*(?P<one>{_VALUE}|)|\s+notin\s*\((?P<many>[-\w.,\s]+)\))",
}


def parse(text: str) -> Object:
    """A LabelSelector. Empty text selects everything."""
    if not text.strip():
        return {}
    return {"matchExpressions": [_requirement(part.strip()) for part in re.split(r",(?![^()]*\))", text)]}


def _requirement(text: str) -> Object:
    for operator, form in _FORMS.items():
        if found := re.fullmatch(form, text, re.ASCII):
            parts = found.groupdict()
            listed = (
                {"values": [each.strip() for each in (parts["many"] or parts["one"]).split(",")]}
                if "one" in parts
                else {}
            )
            return {"key": parts["key"], "operator": operator, **listed}
    raise InputError(f"{text!r} is not a label selector such as env=prod, tier!=free, gpu or 'zone in (a,b)'")
