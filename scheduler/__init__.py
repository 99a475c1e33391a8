"""A partition lifecycle scheduler for PostgreSQL and Citus."""

__version__ = "0.1.0"
