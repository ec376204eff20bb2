"""The help desk's queues."""

# The other names by which the model may choose each queue. They start with a telling word, not with one like "bike",
# because the first word that the model writes commits it to a name.
ALIASES = {
    "battery fault": ["motor", "power", "electric assist", "e-bike", "recharging"],
    "brake fault": ["brakes", "braking", "lever", "pads", "stopping", "slowing down", "safety"],
    "cancel membership": ["cancellation", "terminate", "unsubscribe", "quit", "leaving", "close account"],
    "change plan": ["plan", "upgrade", "downgrade", "switch", "swap", "package"],
    "deposit hold": ["hold", "pending", "authorisation", "authorization", "pre-auth", "frozen funds", "blocked funds"],
    "docking failure": ["dock", "return", "check in", "end ride", "timer"],
    "double charge": ["duplicate", "twice", "charged twice", "paid twice", "billing"],
    "flat tyre": ["tyre", "tire", "puncture", "air", "wheel", "valve", "rubber", "deflated"],
    "late fee dispute": ["overtime", "overdue", "penalty", "fine", "surcharge", "dispute"],
    "login trouble": ["log in", "sign in", "password", "authentication", "verification", "email"],
    "refund status": ["reimbursement", "repayment", "money back"],
    "station empty": ["empty", "availability", "unavailable", "restock", "out of stock"],
    "station full": ["full", "parking", "space", "occupied", "crowded"],
    "unlock failure": ["locked", "release", "stuck", "scan", "key fob"],
}
QUEUES = list(ALIASES)
UNSORTED = "unsorted"  # A person sorts these by hand.
