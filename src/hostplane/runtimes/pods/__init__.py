"""Control planes as pods of a management cluster."""
