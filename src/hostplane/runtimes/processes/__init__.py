"""Control planes as plain processes of one user, on loopback."""
