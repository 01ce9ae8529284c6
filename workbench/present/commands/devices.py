"""`workbench devices`."""

import workbench as wb
from workbench.present.commands.tables import print_table


def devices() -> None:
    """List the devices that kernels can run on."""
    found = wb.devices()
    if found:
        rows = [(each.name, each.kind, each.compute_units, each.driver) for each in found]
        print_table(("name", "kind", "units", "driver"), rows)
    if not any(each.language == "opencl" for each in found):
        try:
            wb.find_device(None, "opencl")
        except wb.WorkbenchError as missing:
            if not any(each.kind == "native" for each in found):
                raise
            print(missing)
