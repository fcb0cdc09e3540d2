"""Allocation: share a limited capacity among queues, of which one is worth most."""

from fidelity.tasks.allocation.environment import AllocationWorld, Demand, best_service

__all__ = ["AllocationWorld", "Demand", "best_service"]
