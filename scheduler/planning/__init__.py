"""What should happen to a table. Pure: no connection and no clock."""
