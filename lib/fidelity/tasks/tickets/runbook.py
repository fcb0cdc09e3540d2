"""The actions, and which is right for a ticket. All of this is reconstructed."""

RUNBOOK = {
    "missing_data": ("data", "backfill"),
    "partial_data": ("data", "backfill"),
    "stale_data": ("data", "refresh"),
    "duplicate_data": ("data", "rollback"),
    "format_change": ("state", "remap"),
    "invalid_state": ("state", "rollback"),
    "data_corruption": ("state", "rollback"),
    "rate_limit": ("service", "retry"),
    "timing_issue": ("service", "retry"),
    "dependency_failure": ("service", "failover"),
    "permission_denied": ("service", "failover"),
}
"""For each failure: where to look, and the remedy unless a configuration changes it."""

CLOSINGS = {"low": "close", "medium": "close", "high": "notify", "critical": "escalate"}

ACTIONS = {
    "diagnose": {
        f"{how}_{where}": 1.0 for where in ("data", "state", "service") for how in ("scan", "trace")
    },
    "remedy": {
        "retry": 1.0,
        "refresh": 2.0,
        "remap": 3.0,
        "backfill": 4.0,
        "rollback": 5.0,
        "failover": 6.0,
    },
    "monitor": {"wait": 0.0},
    "close": {"close": 0.0, "notify": 1.0, "escalate": 2.0},
}
"""The actions of each stage, and their costs. A scan and a trace diagnose equally well, but only a
trace leaves the evidence that the audit asks for at the close."""
