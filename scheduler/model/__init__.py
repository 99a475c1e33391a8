"""Plain data and enums: what is observed, and what is planned."""
