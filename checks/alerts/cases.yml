# For `promtool test rules`. Each case lists ALL that fires, so it also shows what stays quiet.
rule_files:
  - ../../modules/host/monitoring/alerts.yml
evaluation_interval: 1m

tests:
  - name: a healthy host, with a slow timer and a clock that is years behind
    interval: 5m
    input_series:
      - { series: 'up{job="takt",instance="a"}', values: 1x40 }
      - { series: 'takt_metrics_timestamp_seconds{job="takt",instance="a"}', values: -99999999+300x40 }
      - { series: 'takt_collector_success{collector="smi"}', values: 1x40 }
      - { series: takt_audit_passed, values: 1x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{cpu="4",kind="device",source="9 acpi"}', values: 3x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{cpu="4",kind="timer",source="LOC"}', values: 0+90000x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{cpu="4",kind="ipi",source="CAL"}', values: 0+30x40 }
      - { series: takt_smi_total, values: 70x10 60x29 }
      - { series: 'takt_temperature_celsius{chip="coretemp.0"}', values: 89x40 }
      - { series: 'takt_temperature_critical_celsius{chip="coretemp.0"}', values: 100x40 }
      - { series: 'takt_guest_up{guest="plc"}', values: 1x40 }
      - { series: 'takt_guest_restarts_total{guest="plc"}', values: 2x40 }
      - { series: 'takt_ordinary_guest_up{guest="hmi"}', values: 1x40 }
      - { series: 'takt_guest_clock_offset_seconds{guest="plc"}', values: -0.5x40 }
      - { series: 'takt_vcpu_involuntary_switches_total{guest="plc",cpu="4"}', values: 5x9 6x30 }
      - { series: 'takt_last_run_verdict{guest="plc",verdict="pass"}', values: 1x40 }
      - { series: 'takt_last_run_verdict{guest="plc",verdict="fail"}', values: 0x40 }
      - { series: 'takt_gate_state{state="on_trial"}', values: 1 1 1 0x37 }
      - { series: 'takt_gate_state{state="kept"}', values: 0 0 0 1x37 }
      - { series: 'takt_gate_state{state="rejected"}', values: 0x40 }
      - { series: takt_gate_rolled_back, values: 0x40 }
      - { series: takt_gate_way_back, values: 0 0 0 1x37 }
      - { series: 'takt_disk_free_bytes{disk="data"}', values: 100x40 }
      - { series: 'takt_disk_least_free_bytes{disk="data"}', values: 100x40 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[4h])
        eval_time: 200m
        exp_samples: []

  - name: metrics that stand still, vanish or never came do not look healthy
    input_series:
      - { series: 'takt_metrics_timestamp_seconds{job="takt",instance="frozen"}', values: 0+60x9 540x40 }
      - { series: 'takt_metrics_timestamp_seconds{job="node",instance="gone"}', values: 0+60x9 stale }
      - { series: 'up{job="takt",instance="never"}', values: 1x50 }
      - { series: 'up{job="takt",instance="off"}', values: 0x50 }
      - { series: 'up{job="node",instance="printer"}', values: 1x50 }
      - { series: 'takt_collector_success{instance="frozen",collector="plan"}', values: 0x50 }
    promql_expr_test:
      - expr: &firing group by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { value: 1, labels: '{alertname="TaktMetricsStale",instance="frozen"}' }
          - { value: 1, labels: '{alertname="TaktCollectorFailing",instance="frozen"}' }
          - { value: 1, labels: '{alertname="TaktMetricsMissing",instance="gone"}' }
          - { value: 1, labels: '{alertname="TaktMetricsMissing",instance="never"}' }
          - { value: 1, labels: '{alertname="TaktMetricsMissing",instance="off"}' }

  - name: nothing is scraped at all
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { value: 1, labels: '{alertname="TaktNoHostReports"}' }

  - name: the host drifts, heats up and is interrupted
    input_series:
      - &alive { series: takt_metrics_timestamp_seconds, values: 0+60x2000 }
      - { series: 'takt_audit_passed{instance="a"}', values: 1x9 0x30 }
      - { series: 'takt_audit_passed{instance="blip"}', values: 1x27 0 0 0 1x9 }
      - { series: 'takt_audit_finding_unmet{instance="a",id="memory.ksm",status="fail"}', values: _x10 1x30 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="a",cpu="4",kind="device",source="41 nvme0q5"}', values: 0x25 1x15 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="a",cpu="4",kind="ipi",source="CAL"}', values: 0+600x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="card",cpu="4",kind="ipi",source="CAL"}', values: 0+600x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="card",cpu="4",kind="card"}', values: 0x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="halts",cpu="4",kind="ipi",source="CAL"}', values: 0+600x40 }
      - { series: 'takt_vcpu_timeslices_total{instance="halts",cpu="4"}', values: 0+600x40 }
      - { series: 'takt_smi_total{instance="a"}', values: 70x20 71x20 }
      - { series: 'takt_temperature_celsius{instance="intel"}', values: 91x40 }
      - { series: 'takt_temperature_critical_celsius{instance="intel"}', values: 100x40 }
      - { series: 'takt_temperature_celsius{instance="amd"}', values: 86x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { value: 1, labels: '{alertname="TaktAuditNotPassing",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktDrift",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktDeviceInterrupts",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktInterprocessorInterrupts",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktFirmwareInterrupts",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktProcessorHot",instance="intel"}' }
          - { value: 1, labels: '{alertname="TaktProcessorHot",instance="amd"}' }
    alert_rule_test:
      - alertname: TaktDrift
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, id: memory.ksm, status: fail }
            exp_annotations:
              summary: "memory.ksm is fail on a. 'takt audit' has the remedy."

  - name: guests die, are preempted and miss their limit
    input_series:
      - *alive
      - { series: 'takt_guest_up{instance="a",guest="plc"}', values: 1x20 0x20 }
      - { series: 'takt_guest_restarts_total{instance="a",guest="plc"}', values: 0x20 1x20 }
      - { series: 'takt_vcpu_involuntary_switches_total{instance="a",guest="plc",cpu="4"}', values: 0+1x40 }
      - { series: 'takt_vcpu_involuntary_switches_total{instance="card",guest="plc",cpu="4"}', values: 0+60x40 }
      - { series: 'takt_isolated_cpu_interrupts_total{instance="card",cpu="4",kind="card"}', values: 0+60x40 }
      # One wait of 60 µs; many of 10 µs; and a long one while the guest starts.
      - { series: 'takt_vcpu_run_queue_wait_seconds_total{instance="a",guest="plc",cpu="4"}', values: 1x25 1.00006x15 }
      - { series: 'takt_vcpu_timeslices_total{instance="a",guest="plc",cpu="4"}', values: 900x25 901x15 }
      - { series: 'takt_guest_latency_limit_seconds{instance="a",guest="plc"}', values: 0.00005x40 }
      - { series: 'takt_guest_uptime_seconds{instance="a",guest="plc"}', values: 0+60x40 }
      - { series: 'takt_vcpu_run_queue_wait_seconds_total{instance="card",guest="plc",cpu="4"}', values: 0+0.0006x40 }
      - { series: 'takt_vcpu_timeslices_total{instance="card",guest="plc",cpu="4"}', values: 0+60x40 }
      - { series: 'takt_guest_latency_limit_seconds{instance="card",guest="plc"}', values: 0.00005x40 }
      - { series: 'takt_guest_uptime_seconds{instance="card",guest="plc"}', values: 0+60x40 }
      - { series: 'takt_vcpu_run_queue_wait_seconds_total{instance="new",guest="plc",cpu="4"}', values: 9x25 1x15 }
      - { series: 'takt_vcpu_timeslices_total{instance="new",guest="plc",cpu="4"}', values: 900x25 20x15 }
      - { series: 'takt_guest_latency_limit_seconds{instance="new",guest="plc"}', values: 0.00005x40 }
      - { series: 'takt_ordinary_guest_up{instance="a",guest="hmi"}', values: 0x40 }
      - { series: 'takt_guest_clock_offset_seconds{instance="a",guest="plc"}', values: -2x40 }
      - { series: 'takt_guest_uptime_seconds{instance="new",guest="plc"}', values: 9000+60x25 0+60x15 }
      - { series: 'takt_last_run_verdict{instance="a",guest="plc",verdict="fail"}', values: 1x40 }
      - { series: 'takt_last_run_duration_seconds{instance="a",guest="plc"}', values: 0+60x40 }
      - { series: 'takt_last_run_verdict{instance="cut",guest="plc",verdict="inconclusive"}', values: 1x40 }
      - { series: 'takt_last_run_duration_seconds{instance="cut",guest="plc"}', values: 90x40 }
      - { series: 'takt_last_run_verdict{instance="measuring",guest="plc",verdict="inconclusive"}', values: 1x40 }
      - { series: 'takt_last_run_duration_seconds{instance="measuring",guest="plc"}', values: 0+60x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { value: 1, labels: '{alertname="TaktGuestDown",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktGuestRestarted",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktOrdinaryGuestDown",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktGuestClockOff",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktVcpuPreempted",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktVcpuKeptWaiting",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktLastRunNotPassed",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktLastRunNotPassed",instance="cut"}' }

  - name: the gate rejects, hangs and goes back; the disk fills
    input_series:
      - *alive
      - { series: 'takt_gate_state{instance="a",state="rejected"}', values: 1x2000 }
      - { series: 'takt_gate_state{instance="b",state="on_trial"}', values: 1x2000 }
      - { series: 'takt_gate_rolled_back{instance="c"}', values: 1x2000 }
      - { series: 'takt_gate_way_back{instance="b"}', values: 0x2000 }
      - { series: 'takt_gate_way_back{instance="c"}', values: 0x2000 }
      - { series: 'takt_gate_state{instance="c",state="on_trial"}', values: 0x2000 }
      - { series: 'takt_disk_free_bytes{instance="c",disk="boot"}', values: 2000-1x2000 }
      - { series: 'takt_disk_least_free_bytes{instance="c",disk="boot"}', values: 200x2000 }
      - { series: 'takt_stored_bytes{instance="a",kind="runs"}', values: 60x2000 }
      - { series: 'takt_stored_bytes{instance="a",kind="traces"}', values: 60x2000 }
      - { series: 'takt_stored_limit_bytes{instance="a"}', values: 100x2000 }
      - { series: 'takt_stored_bytes{instance="b",kind="runs"}', values: 60x2000 }
      - { series: 'takt_stored_limit_bytes{instance="b"}', values: 100x2000 }
    promql_expr_test:
      - expr: *firing
        eval_time: 32h
        exp_samples:
          - { value: 1, labels: '{alertname="TaktSystemRejected",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktTrialStuck",instance="b"}' }
          - { value: 1, labels: '{alertname="TaktRolledBack",instance="c"}' }
          - { value: 1, labels: '{alertname="TaktStorageOverLimit",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktNoWayBack",instance="c"}' }
          - { value: 1, labels: '{alertname="TaktDiskFilling",instance="c"}' }

  - name: programs hang, crash and miss deadlines, but a held or stopped one has not failed
    input_series:
      - *alive
      - { series: 'takt_guest_condition{instance="a",condition="stalled"}', values: 0x19 1x10 }
      - { series: 'takt_guest_condition{instance="fine",condition="alive"}', values: 1x30 }
      - { series: 'takt_incidents_total{instance="a",kind="crash"}', values: 0x9 1x20 }
      - { series: 'takt_incidents_total{instance="b",kind="miss"}', values: 0x9 1x20 }
      - { series: 'takt_incidents_total{instance="fine",kind="miss"}', values: 4x30 }
      - { series: 'takt_control_service_state{instance="a",state="failed"}', values: 1x30 }
      - { series: 'takt_control_service_state{instance="fine",state="stopped"}', values: 1x30 }
      - { series: 'takt_cycle_running{instance="a"}', values: 0x30 }
      - { series: 'takt_cycle_running{instance="held"}', values: 0x30 }
      - { series: 'takt_gate_state{instance="held",state="on_trial"}', values: 1x30 }
      - { series: 'takt_guest_supervised{instance="c"}', values: 0x30 }
      - { series: 'takt_guest_supervised{instance="fine"}', values: 1x23 0 0 1x5 }
      - { series: 'takt_guest_release_audit_passed{instance="c"}', values: 0x30 }
      - { series: 'takt_gate_other_machine{instance="c"}', values: 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { value: 1, labels: '{alertname="TaktGuestHangs",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktIncident",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktControlServiceFailed",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktCycleNotRunning",instance="a"}' }
          - { value: 1, labels: '{alertname="TaktDeadlineMissed",instance="b"}' }
          - { value: 1, labels: '{alertname="TaktGuestUnsupervised",instance="c"}' }
          - { value: 1, labels: '{alertname="TaktReleaseAuditFailed",instance="c"}' }
          - { value: 1, labels: '{alertname="TaktOtherMachine",instance="c"}' }
