"""The SQL that actions share. Pure: it builds text, and runs nothing."""
