"""How a notebook that runs under `workbench report` passes figures to its page."""

import os

# Set in the notebook's process. Figures then add their page form to their output, which takes time.
REPORT_VARIABLE = "WORKBENCH_REPORT"
# The MIME type of that form: the `labels` of the lists, and `choices`, each with its `values`, `title` and `panels`.
PAGE_TYPE = "application/vnd.workbench.figure+json"


def is_report() -> bool:
    return REPORT_VARIABLE in os.environ
