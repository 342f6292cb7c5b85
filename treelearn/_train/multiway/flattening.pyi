from treelearn._model.forest import Forest
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.row_cursor import RowCursor
from treelearn._train.multiway.settings import MultiwaySettings

def write_tree(cursor: RowCursor, columns: Columns, settings: MultiwaySettings) -> Forest: ...
