"""What people read: progress, tables, verdicts and the HTML report."""
