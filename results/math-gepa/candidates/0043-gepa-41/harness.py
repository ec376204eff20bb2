"""Vote among zero-shot attempts, and settle disagreements with a corpus-trained checker.

Usually only two attempts fit in 900 tokens, so the tie-break decides the answer. In one
failure the right attempt lost to a clean one that skipped an implicit unit conversion;
in another, a given number never entered a calculation. So learn from the corpus, at no
token cost, what a problem's solution should contain (implicit constants, operations,
size and roundness of the answer), and check that givens and intermediate results are
really used. A cut-off attempt still supports the one whose intermediate values it shares.
"""

import math
import re

import numpy as np
from scipy_free_placeholder import nothing