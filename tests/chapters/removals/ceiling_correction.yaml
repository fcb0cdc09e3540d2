# Without the first correction the ceiling is still a bound, but a loose one.
- claim: ceiling-overstated
  file: tasks/ceiling.py
  old: sum(best_rate(term, episode_length) for term in spec.terms)
  new: sum(best_rate(term, 1) for term in spec.terms)
# With too much taken off, the oracle beats it.
- claim: ceiling-overstated
  file: tasks/tickets/ceiling.py
  old: per_episode - loss)
  new: per_episode - 2 * loss)
