"""The bundled operators as functions from NumPy arrays to a NumPy array.

Each takes `device=`, `store=` and `config=`. It keeps one worker and its builds alive between calls, and uses
the best configuration in the store for this device, type and shape, else a good default.
"""

from workbench.operators.fully_connected.function import fully_connected as fully_connected
from workbench.operators.fully_connected.weights import Int4Weights as Int4Weights
from workbench.operators.matmul.function import matmul as matmul
from workbench.operators.max_pool.function import max_pool2d as max_pool2d
from workbench.operators.max_pool.function import sppf as sppf
from workbench.operators.scatter.function import scatter_elements_update as scatter_elements_update
from workbench.operators.softmax.function import softmax as softmax
