"""The help desk's queues."""

QUEUES = [
    "battery fault",
    "brake fault",
    "cancel membership",
    "change plan",
    "deposit hold",
    "docking failure",
    "double charge",
    "flat tyre",
    "late fee dispute",
    "login trouble",
    "refund status",
    "station empty",
    "station full",
    "unlock failure",
]
UNSORTED = "unsorted"  # A person sorts these by hand.
