"""Seeds for the members of an ensemble."""

import numpy as np


def derive_seed(seed: int, index: int) -> int:
    """Return a 32-bit seed that depends only on the ensemble's seed and the member's index."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
