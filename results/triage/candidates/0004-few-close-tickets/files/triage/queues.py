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
QUEUES = list(DESCRIPTIONS)
UNSORTED = "unsorted"  # A person sorts these by hand.
