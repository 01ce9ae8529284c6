"""The one error that users see."""


class WorkbenchError(Exception):
    """A request that can't be met. The message names the cause and, where there is one, the fix."""
