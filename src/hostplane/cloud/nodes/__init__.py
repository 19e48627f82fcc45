"""What Azure means for Nodes: their identity, their end, their pod ranges and their routes."""
