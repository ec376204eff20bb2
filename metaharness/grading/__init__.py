"""Graders, which compare an answer with its target. No harness or proposer can read this package."""
