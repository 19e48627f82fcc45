"""Machines as Azure VMs."""
