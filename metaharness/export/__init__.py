"""An export is a folder that holds one candidate and what it has learned, and that works without its run."""
