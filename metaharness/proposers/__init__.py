"""Proposers read the experience of a search, and write new harnesses."""
