"""The operator: from HostedControlPlanes to running clusters, on whichever runtime it is given."""
