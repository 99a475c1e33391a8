"""Citus passes text between nodes in the client's encoding, and the workers take it to be in the database's.

So while rows pass through the coordinator, the two must be the same.
"""

_SPEAK = "SELECT pg_catalog.set_config('client_encoding', {}, true)"
OWN_ENCODING = _SPEAK.format("pg_catalog.current_setting('server_encoding')")
USUAL_ENCODING = _SPEAK.format("'UTF8'")
