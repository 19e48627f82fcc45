"""Resource types. CRDs are generated from them, and the docstring under a field is its description."""
