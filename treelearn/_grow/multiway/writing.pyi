from treelearn._grow.multiway.columns import Columns
from treelearn._grow.multiway.descent import Descent
from treelearn._grow.multiway.settings import MultiwaySettings
from treelearn._model.forest import Forest

def write_tree(descent: Descent, columns: Columns, settings: MultiwaySettings) -> Forest: ...
