"""`workbench devices`."""

import workbench as wb
from workbench.present.commands.tables import print_table


def devices() -> None:
    """List the devices that kernels can run on."""
    from workbench.backends.backend import backends

    found = wb.devices()
    if found:
        rows = [(each.name, each.kind, each.compute_units, each.driver) for each in found]
        print_table(("name", "kind", "units", "driver"), rows)
    languages = {device.language for device in found if not device.emulated}
    missing = [backend.install_advice for backend in backends() if backend.name not in languages]
    if not languages:
        raise wb.WorkbenchError(" ".join(missing))
    for advice in missing:
        print(advice)
