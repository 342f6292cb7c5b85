from treelearn._data.ranks.ranks import Ranks

MAX_ROWS: int

class PresortedSearch:
    def __init__(self, ranks: Ranks) -> None: ...
    @property
    def n_entries(self) -> int: ...
