groups:
  - name: hostplane
    rules:
      - alert: HostplaneOperatorAbsent
        expr: absent(hostplane_queue_workers{queue="clusters"} > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator is at work. Clusters keep serving, but nothing is created, healed, renewed or woken.
      - alert: HostplaneClusterNotReady
        expr: max by (cluster) (hostplane_cluster_ready{reason!~"Asleep|Paused"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} is not ready. `hostplane status` names the cause."
      - alert: HostplaneCertificateExpiring
        expr: hostplane_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.cluster }} expires within two weeks. Is it paused, or its authority old?"
      - alert: HostplaneBackupOld
        expr: time() - hostplane_last_backup_timestamp_seconds > 2 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The latest backup of {{ $labels.cluster }} is over two days old."
      - alert: HostplaneReconcileFailing
        expr: rate(hostplane_reconcile_errors_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The queue {{ $labels.queue }} keeps failing. Its program's log has the errors."
      - alert: HostplaneCloudConfigRefused
        expr: hostplane_cloud_config_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A cloud-controller-manager has refused its new config and keeps the last good one.
