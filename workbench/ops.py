"""The bundled operators as functions from NumPy arrays to a NumPy array.

Each keeps one worker and its builds alive between calls. It uses the best configuration in the store for the
device, type and shape, or else a default that is chosen from the device and the shape.
"""

from workbench.operators.fully_connected.function import fully_connected as fully_connected
from workbench.operators.fully_connected.weights import Int4Weights as Int4Weights
from workbench.operators.matmul.function import matmul as matmul
from workbench.operators.max_pool.function import max_pool2d as max_pool2d
from workbench.operators.max_pool.function import sppf as sppf
from workbench.operators.scatter.function import scatter_elements_update as scatter_elements_update
from workbench.operators.softmax.function import softmax as softmax
