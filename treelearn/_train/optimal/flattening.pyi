from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._train.optimal.trees import RankedColumns, Tree

def flatten_tree(tree: Tree, columns: RankedColumns, data: TrainingData) -> Forest: ...
