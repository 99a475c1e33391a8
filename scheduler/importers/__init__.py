"""Writes a first policy file from a database, or from another tool's settings."""
