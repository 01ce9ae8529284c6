from .model.errors import WorkbenchError as WorkbenchError
