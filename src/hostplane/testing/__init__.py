"""Real, throwaway Kubernetes clusters for tests. They need no management cluster, no Docker and no root."""
