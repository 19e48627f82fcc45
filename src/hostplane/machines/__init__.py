"""Worker nodes for hosted clusters."""
