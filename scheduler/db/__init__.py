"""The connection, and reads of the catalog and of users' tables."""
