"""`workbench devices`."""

import workbench as wb
from workbench.present.commands.tables import print_table


def devices() -> None:
    """List the devices that kernels can run on."""
    found = wb.devices()
    if found:
        rows = [(each.name, each.kind, each.compute_units, each.driver) for each in found]
        print_table(("name", "kind", "units", "driver"), rows)
    missing = []
    for language in ("opencl", "c"):
        try:
            wb.find_device(None, language)
        except wb.WorkbenchError as error:
            missing.append(str(error))
    if len(missing) == 2:
        raise wb.WorkbenchError(" ".join(missing))
    for advice in missing:
        print(advice)
