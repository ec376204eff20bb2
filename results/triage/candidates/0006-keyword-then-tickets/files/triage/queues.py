"""The help desk's queues."""

# Words that are typical of each queue. They only help to find examples for the prompt.
DESCRIPTIONS = {
    "battery fault": "motor electric assist power boost recharge drained dead died percent",
    "brake fault": "stop slow lever pads caliper disc squeal squeeze speed",
    "cancel membership": "leave quit end terminate close delete unsubscribe subscription",
    "change plan": "switch move swap upgrade downgrade package option monthly annual student instead",
    "deposit hold": "reserved frozen blocked held pending temporary authorisation bond balance",
    "docking failure": "return latch register accept end trip timer still running",
    "double charge": "billed twice two duplicate repeated same second payment",
    "flat tyre": "tire puncture soft wheel air inflate pump valve tube rubber burst",
    "late fee dispute": "overtime overdue penalty fine surcharge minutes waive appeal",
    "login trouble": "log sign account password verification code email reset",
    "refund status": "waiting money promised back repaid reimbursed approved processed",
    "station empty": "bikes none nothing available bare restock refill",
    "station full": "space spot room park slot taken occupied",
    "unlock failure": "locked release stuck scan start fob pull",
}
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
QUEUES = list(DESCRIPTIONS)
UNSORTED = "unsorted"  # A person sorts these by hand.
