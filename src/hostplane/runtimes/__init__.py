"""Runtimes only run what components describe: as pods, or as processes."""
