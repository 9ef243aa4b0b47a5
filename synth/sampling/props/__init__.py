"""The things that stand in a place, made in code or read from a user's files."""
