"""What a compiler's output says about a failed build."""

import re

from workbench.measuring.trial import Failure

_MESSAGE_LINES = 6
_DECLINED = re.compile(r'\bunsupported: ([^"]*)')


def build_failure(log: str) -> Failure:
    """`#error unsupported: ...` is how a source says that it can't serve this device or configuration."""
    lines = [line for line in log.splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if re.search(r"\berror\b", line)), 0)
    declined = _DECLINED.search(lines[first]) if lines else None
    if declined:
        failure = Failure("unsupported", declined[1].strip())
    else:
        failure = Failure("build_error", "\n".join(lines[first : first + _MESSAGE_LINES]) or "The build failed.")
    failure.build_log = log
    return failure
