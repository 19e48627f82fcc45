"""Azure: resource ids, cloud.conf, credentials and a client for Azure Resource Manager (ARM)."""
