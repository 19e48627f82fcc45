"""Fetching, calling and supervising other programs."""
