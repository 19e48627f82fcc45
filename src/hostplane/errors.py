"""Failures that are shown to the user as one message, with no traceback."""


class HostplaneError(Exception):
    """Something could not be done. Commands exit with status 1."""


class InputError(HostplaneError):
    """What the user gave us is wrong. Commands exit with status 2."""
