"""A cluster's data: reading and writing etcd, the backup file, and the places where backups are kept."""
