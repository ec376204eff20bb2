"""Routes a help-desk ticket to the queue that should answer it."""
