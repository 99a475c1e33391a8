"""Which partitions should exist. Pure: no connection and no clock."""
