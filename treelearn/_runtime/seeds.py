"""Seeds for the members of an ensemble."""

import numpy as np


def derive_seed(seed: int, index: int) -> int:
    """A 32-bit seed that depends on nothing but the ensemble's seed and the member's place."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
