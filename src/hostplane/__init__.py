"""Real Kubernetes clusters on demand."""
