# Prometheus' alert rules for takt hosts. Name their scrape job "takt".
# `promtool test rules checks/alerts/cases.yml` tests them.
groups:
  - name: takt-metrics
    rules:
      - alert: TaktMetricsMissing
        # The second part covers a job of another name, for a week.
        expr: |
          group by (job, instance) (up{job="takt"} or last_over_time(takt_metrics_timestamp_seconds[7d]))
          unless on (job, instance) takt_metrics_timestamp_seconds
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down or serves no takt metrics. See 'systemctl status takt-metrics.timer'."
      - alert: TaktNoHostReports
        expr: absent(takt_metrics_timestamp_seconds)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "No host serves takt metrics. Check the scrape job."
      - alert: TaktMetricsStale
        # Not against time(): a plant PC's clock may be wrong either way.
        expr: changes(takt_metrics_timestamp_seconds[10m]) == 0 and takt_metrics_timestamp_seconds
        for: 7m
        labels: { severity: critical }
        annotations:
          summary: "The metrics of {{ $labels.instance }} stand still. See 'systemctl status takt-metrics'."
      - alert: TaktCollectorFailing
        expr: takt_collector_success == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot read its {{ $labels.collector }}. See 'journalctl -u takt-metrics'."

  - name: takt-host
    rules:
      - alert: TaktAuditNotPassing
        expr: takt_audit_passed == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not as declared. Run 'takt audit'."
      - alert: TaktDrift
        expr: takt_audit_finding_unmet
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.id }} is {{ $labels.status }} on {{ $labels.instance }}. 'takt audit' has the remedy."
      - alert: TaktDeviceInterrupts
        expr: increase(takt_isolated_cpu_interrupts_total{kind="device"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "IRQ {{ $labels.source }} reaches the isolated CPU {{ $labels.cpu }} of {{ $labels.instance }}. Run 'takt irqs'."
      - alert: TaktInterprocessorInterrupts
        # Not for a guest that halts, or has a card: IPIs wake it and bring the card's interrupts.
        expr: |
          rate(takt_isolated_cpu_interrupts_total{source="CAL"}[10m]) > 1
          unless on (job, instance) takt_isolated_cpu_interrupts_total{kind="card"}
          unless on (job, instance, cpu) rate(takt_vcpu_timeslices_total[10m]) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Other CPUs keep calling the isolated CPU {{ $labels.cpu }} of {{ $labels.instance }}. Run 'takt trace'."
      - alert: TaktFirmwareInterrupts
        expr: increase(takt_smi_total[1h]) > 0 and takt_smi_total unless resets(takt_smi_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The firmware of {{ $labels.instance }} stops all CPUs. 'takt qualify' says for how long."
      - alert: TaktProcessorHot
        expr: |
          takt_temperature_celsius > takt_temperature_critical_celsius - 10
          or (takt_temperature_celsius > 85 unless takt_temperature_critical_celsius)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value }} °C, close to slowing down. Check its cooling."
      - alert: TaktStorageOverLimit
        # Pruning comes every six hours, and spares the last day.
        expr: sum without (kind) (takt_stored_bytes) > takt_stored_limit_bytes
        for: 31h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds more runs than its limit, and may not delete them. See 'journalctl -u takt-prune'."
      - alert: TaktDiskFilling
        expr: takt_disk_free_bytes < takt_disk_least_free_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.disk }} disk of {{ $labels.instance }} is nearly full, or read-only. 'takt audit' has the remedy."

  - name: takt-guests
    rules:
      - alert: TaktGuestDown
        expr: takt_guest_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} is down. 'takt audit' says why."
      - alert: TaktGuestRestarted
        expr: increase(takt_guest_restarts_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} ended unasked. 'takt status' says how."
      - alert: TaktOrdinaryGuestDown
        expr: takt_ordinary_guest_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} is down, and control goes on. 'takt audit' says why."
      - alert: TaktGuestClockOff
        expr: abs(takt_guest_clock_offset_seconds) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The clock of guest {{ $labels.guest }} of {{ $labels.instance }} is {{ $value }} s off. A restart of the guest sets it."
      - alert: TaktVcpuPreempted
        # A card's interrupts preempt by design where interrupts.cpus puts them on the vCPU's CPU.
        expr: |
          increase(takt_vcpu_involuntary_switches_total[10m]) > 0
          unless on (job, instance, cpu) increase(takt_isolated_cpu_interrupts_total{kind="card"}[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps taking CPU {{ $labels.cpu }} from guest {{ $labels.guest }}. Run 'takt trace'."
      - alert: TaktVcpuKeptWaiting
        # If the mean wait is over the limit, one wait was. A guest waits freely until it is pinned.
        expr: |
          increase(takt_vcpu_run_queue_wait_seconds_total[10m]) / (increase(takt_vcpu_timeslices_total[10m]) > 0)
          > on (job, instance, guest) group_left takt_guest_latency_limit_seconds
          and on (job, instance, guest) takt_guest_uptime_seconds > 1200
        labels: { severity: critical }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} waited for CPU {{ $labels.cpu }} for longer than its limit. Run 'takt trace'."
      - alert: TaktLastRunNotPassed
        # A run is inconclusive until it ends, and acceptance takes 12 hours.
        expr: |
          takt_last_run_verdict{verdict="fail"} == 1
          or takt_last_run_verdict{verdict="inconclusive"} == 1
          unless ignoring (verdict) changes(takt_last_run_duration_seconds[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The last run of guest {{ $labels.guest }} on {{ $labels.instance }} has the verdict {{ $labels.verdict }}. Run 'takt report'."

  - name: takt-programs
    rules:
      - alert: TaktGuestHangs
        expr: takt_guest_condition{condition=~"frozen|stalled|damaged"} == 1
        labels: { severity: critical }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} is {{ $labels.condition }}. Run 'takt incidents'."
      - alert: TaktIncident
        expr: increase(takt_incidents_total{kind=~"crash|hang"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} had a {{ $labels.kind }}. Run 'takt incidents'."
      - alert: TaktDeadlineMissed
        # Unlike the overruns, this count outlasts the guest's restart.
        expr: increase(takt_incidents_total{kind="miss"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The program in guest {{ $labels.guest }} of {{ $labels.instance }} missed a deadline. Run 'takt incidents'."
      - alert: TaktControlServiceFailed
        expr: takt_control_service_state{state="failed"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} has failed in guest {{ $labels.guest }} of {{ $labels.instance }}. Run 'takt logs {{ $labels.guest }}'."
      - alert: TaktCycleNotRunning
        expr: takt_cycle_running == 0 unless on (job, instance) takt_gate_state{state="on_trial"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Guest {{ $labels.guest }} of {{ $labels.instance }} reports no cycle. Run 'takt status'."
      - alert: TaktGuestUnsupervised
        expr: takt_guest_supervised == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Nothing watches guest {{ $labels.guest }} of {{ $labels.instance }}. See 'journalctl -u takt-supervise@{{ $labels.guest }}'."
      - alert: TaktReleaseAuditFailed
        expr: takt_guest_release_audit_passed == 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} was not as declared when guest {{ $labels.guest }} started. Run 'takt status'."

  - name: takt-gate
    rules:
      - alert: TaktSystemRejected
        expr: takt_gate_state{state=~"rejected|interrupted"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} runs a system that it did not keep, and holds its control services. Run 'takt status'."
      - alert: TaktTrialStuck
        expr: takt_gate_state{state="on_trial"} == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has been on trial for two hours. Run 'takt status'."
      - alert: TaktRolledBack
        expr: takt_gate_rolled_back == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} went back to its last good system. 'takt history' says why."
      - alert: TaktOtherMachine
        expr: takt_gate_other_machine == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} controls with a system that only another board, processor or firmware has tried. Run 'takt status'."
      - alert: TaktNoWayBack
        # A first trial has none.
        expr: takt_gate_way_back == 0 unless on (job, instance) takt_gate_state{state="on_trial"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A bad update of {{ $labels.instance }} would not go back to its last kept system. Run 'takt audit'."
