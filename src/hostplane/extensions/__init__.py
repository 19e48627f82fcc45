"""Helm-packaged extensions: which installations exist, installing them, and their care."""
