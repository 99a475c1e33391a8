"""PostgreSQL and Citus: connecting, reading the catalog, and the text of DDL."""
