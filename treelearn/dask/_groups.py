"""Read the ids of groups so that all partitions agree on them.

A partition cannot number the groups, since it does not know those of the others. Its
``TrainingData.groups`` therefore holds *keys*: integers that depend on the id alone.
"""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.groups import read_group_ids
from treelearn._data.training import TrainingData


def read_group_keys(groups: Any, data: TrainingData) -> NDArray[np.intp]:
    """Return the key of each row's group. The keys of positive numbers are in their order."""
    ids, codes = read_group_ids(groups, data.n_input_rows, data.kept_rows)
    texts = (text.encode(errors="surrogatepass") for text in ids.texts)
    digests = b"".join(blake2b(text, digest_size=8).digest() for text in texts)
    # Adding zero turns -0.0 into 0.0.
    return np.r_[(ids.pairs.real + 0.0).view(np.int64), np.frombuffer(digests, "<i8")][codes]
