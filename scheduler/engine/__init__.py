"""Observes a database, and runs the steps of its plans without knowing what they are for."""
