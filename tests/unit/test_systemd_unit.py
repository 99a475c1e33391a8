"""The shipped unit must leave libpq what it needs to connect safely."""

from configparser import ConfigParser
from pathlib import Path

UNIT = Path(__file__).parents[2] / "deploy" / "lifecycle.service"


def test_the_service_can_read_its_home_but_not_write_there():
    """`yes` turns TLS off for a home under /home, and `tmpfs` hides ~/.pgpass and the root certificate."""
    unit = ConfigParser(interpolation=None, strict=False)
    unit.read_string(UNIT.read_text())
    assert unit["Service"]["ProtectHome"] == "read-only"
