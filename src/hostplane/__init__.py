"""Real Kubernetes clusters on demand."""

__version__ = "0.1.0"
