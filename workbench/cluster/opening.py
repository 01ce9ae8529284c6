"""Opens the devices that `client=` stands for: this host's, or a cluster's."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from workbench.devices.pool import DevicePool
from workbench.devices.session import DEFAULT_TIMEOUT_S
from workbench.kernel.device import Device


def open_pool(client: Any) -> AbstractContextManager[DevicePool]:
    """Returns a context that closes the pool afterwards, unless the pool was given."""
    if client is None:
        return DevicePool()
    if isinstance(client, DevicePool):
        return nullcontext(client)
    from workbench.cluster.pool import ClusterPool

    return ClusterPool(client)


def matching_devices(wanted: str | Device | None, language: str | None, client: Any) -> list[Device]:
    """Returns this machine's matching device, or each different one on a cluster."""
    with open_pool(client) as pool:
        return [queue.device for queue in pool.queues((wanted, language), DEFAULT_TIMEOUT_S)]
