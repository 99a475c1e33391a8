"""Status and audit, derived from the snapshot, the plan and the ledger."""
