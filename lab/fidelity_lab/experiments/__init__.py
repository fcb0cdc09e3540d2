"""The designs that several chapters share: the audit, the dials and the families."""
