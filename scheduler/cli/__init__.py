"""Commands and rendering, with no logic of their own."""
