import unittest

from triage.cleaning import clean
from triage.pipeline import queue_in


class TriageTest(unittest.TestCase):
    def test_private_details_are_hidden(self) -> None:
        self.assertEqual(clean("Card 4000 0000 0000 0002, me@example.com"), "Card [card], [email]")

    def test_a_queue_is_read_from_a_reply(self) -> None:
        self.assertEqual(queue_in("Queue: Flat tyre."), "flat tyre")
