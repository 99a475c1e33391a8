"""Which partitions may leave. Pure: no connection and no clock."""
