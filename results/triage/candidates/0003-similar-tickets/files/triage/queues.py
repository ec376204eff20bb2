"""The help desk's queues."""

DESCRIPTIONS = {
    "battery fault": "the e-bike's motor or electric assist has no power",
    "brake fault": "the bike cannot stop or slow down, bad lever or pads",
    "cancel membership": "wants to leave, end the subscription or close the account",
    "change plan": "wants to switch, upgrade or downgrade to another package",
    "deposit hold": "money is reserved, frozen, pending or pre-authorised on a card",
    "docking failure": "the dock won't accept a returned bike, or the ride won't end",
    "double charge": "billed twice, a duplicate payment",
    "flat tyre": "a puncture, a soft wheel, no air",
    "late fee dispute": "objects to an overtime penalty, fine or surcharge",
    "login trouble": "cannot sign in to the account, password or verification code",
    "refund status": "still waiting for money that was promised back",
    "station empty": "no bikes are available to hire",
    "station full": "no free space to park, every slot is taken",
    "unlock failure": "the bike won't release from the stand to start a ride",
}
QUEUES = list(DESCRIPTIONS)
UNSORTED = "unsorted"  # A person sorts these by hand.
