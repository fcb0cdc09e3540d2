# Arrival rates, failure mixes and priority mixes are published (source B).
# The remedies that differ from the runbook are reconstructed.
baseline:
  arrival_rate: 0.2
  failures: {missing_data: 25, stale_data: 20, format_change: 15, rate_limit: 10,
             dependency_failure: 10, invalid_state: 10, partial_data: 10}
  priorities: {low: 40, medium: 40, high: 15, critical: 5}
edi_spike:
  arrival_rate: 0.6
  failures: {format_change: 35, missing_data: 25, duplicate_data: 15, invalid_state: 15,
             dependency_failure: 10}
  priorities: {low: 10, medium: 30, high: 40, critical: 20}
  remedies: {format_change: rollback, missing_data: retry}
infra_degradation:
  arrival_rate: 0.5
  failures: {rate_limit: 30, dependency_failure: 30, timing_issue: 20, partial_data: 10,
             stale_data: 10}
  priorities: {low: 40, medium: 40, high: 15, critical: 5}
  remedies: {rate_limit: failover, dependency_failure: rollback}
financial_pressure:
  arrival_rate: 0.35
  failures: {missing_data: 20, format_change: 20, stale_data: 20, invalid_state: 20,
             partial_data: 20}
  priorities: {low: 5, medium: 25, high: 45, critical: 25}
  remedies: {stale_data: retry, partial_data: refresh}
workforce_constrained:
  arrival_rate: 0.4
  failures: {rate_limit: 25, missing_data: 20, dependency_failure: 20, timing_issue: 20,
             partial_data: 15}
  priorities: {low: 20, medium: 35, high: 30, critical: 15}
  remedies: {missing_data: refresh, timing_issue: failover}
