"""Status and audit, derived from the observed, the plan and the ledger."""
