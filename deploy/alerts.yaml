groups:
  - name: lifecycle
    rules:
      - alert: LifecycleAbsent
        expr: absent(lifecycle_reload_rejected)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No lifecycle service is being scraped, so nothing creates partitions.
      - alert: LifecycleRunwayShort
        # Lower the threshold for a policy whose `ahead` is under two days.
        expr: lifecycle_runway_seconds < 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} runs out of partitions in {{ $value | humanizeDuration }}."
      - alert: LifecycleCreationFailing
        expr: lifecycle_missing_partitions > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} lacks {{ $value }} partitions that should exist by now. See lifecycle status."
      - alert: LifecycleFinding
        # Every kind of finding that needs a person, each as an alert of its own.
        expr: lifecycle_findings > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has the finding {{ $labels.kind }}. See lifecycle status and lifecycle audit."
      - alert: LifecycleCouldNotTell
        expr: lifecycle_verdict{verdict="could not tell"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cannot tell whether all is well in {{ $labels.database }}. See lifecycle status."
      - alert: LifecyclePausedForLong
        expr: lifecycle_paused == 1
        for: 3d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.table }} has been paused for three days."
      - alert: LifecycleDatabaseDown
        expr: lifecycle_database_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Runs cannot work on {{ $labels.database }}."
      - alert: LifecycleNoRecentSuccess
        expr: time() - lifecycle_last_success_timestamp_seconds > scalar(max(lifecycle_schedule_gap_seconds)) + 25 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No run has finished {{ $labels.table }} without a finding for a day longer than the schedule allows. See lifecycle status."
      - alert: LifecycleOverdue
        expr: lifecycle_overdue_partitions > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has {{ $value }} partitions past their expiry."
      - alert: LifecycleApprovalPending
        expr: lifecycle_pending_approvals > 0
        labels: {severity: warning}
        annotations:
          summary: "Expiry on {{ $labels.table }} waits for approval. See lifecycle plan."
      - alert: LifecycleDefaultPartitionGrowing
        expr: delta(lifecycle_default_rows[6h]) > 1000
        labels: {severity: warning}
        annotations:
          summary: "Rows are piling up in the default partition of {{ $labels.table }}."
      - alert: LifecycleReloadRejected
        expr: lifecycle_reload_rejected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file was refused, and the last good policies are in force.
