"""Choosing between this machine and a cluster."""

from typing import Any

from workbench.model.device import Device
from workbench.model.source import Language
from workbench.services.stations import ThisMachine, Venue
from workbench.services.supervisor import DEFAULT_TIMEOUT_S


def open_venue(client: Any, timeout_s: float) -> Venue:
    if client is None:
        return ThisMachine(timeout_s)
    from workbench.services.cluster.venue import Cluster

    return Cluster(client, timeout_s)


def matching_devices(wanted: str | Device | None, language: Language | None, client: Any) -> list[Device]:
    """This machine's, or each different one on a cluster."""
    with open_venue(client, DEFAULT_TIMEOUT_S) as venue:
        return [station.device for station in venue.stations((wanted, language), "warm")]
