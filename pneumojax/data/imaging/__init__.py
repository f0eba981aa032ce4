"""From files and arrays of any depth to grey pictures."""
