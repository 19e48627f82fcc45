"""The cloud-controller-manager for Azure."""
