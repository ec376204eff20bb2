"""Estimates what work will cost in calls, tokens, dollars and time, before it is done."""
