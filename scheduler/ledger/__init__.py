"""The `lifecycle` schema: history, holds, and what is known of each table."""
