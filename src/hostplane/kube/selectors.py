"""Label selectors."""

from collections.abc import Mapping

from hostplane.kube.kinds import Object


def matches(selector: Object, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector picks these labels. An empty selector picks everything."""
    equal = all(labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items())
    return equal and all(_holds(expression, labels) for expression in selector.get("matchExpressions") or [])


def _holds(expression: Object, labels: Mapping[str, str]) -> bool:
    present = expression["key"] in labels
    listed = present and labels[expression["key"]] in (expression.get("values") or [])
    return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}[expression["operator"]]
