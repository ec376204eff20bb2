"""The paper's comparisons, each of which is made of several searches or tests."""
