- claim: lcm-unwired
  file: training.py
  old: regime_prefix() if self.settings.wire_prefix else ""
  new: regime_prefix()
- claim: lcm-head-untrained
  file: algorithms/lcm.py
  old: 'if settings.lcm_warmup == "fit":'
  new: "if True:"
