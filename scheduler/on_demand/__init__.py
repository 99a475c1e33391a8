"""The commands that a person gives for one table. Each reads what its action needs, and makes a plan of it."""
