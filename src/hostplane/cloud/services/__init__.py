"""Services of type LoadBalancer. `plan` decides, `batch` writes to Azure, `controller` writes to Kubernetes."""
