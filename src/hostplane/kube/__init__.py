"""A small Kubernetes client and controller runtime. Objects are plain dicts, as the API sends them."""
