"""Bringing up a management cluster: the embedded one, or hostplane installed into an existing one."""
