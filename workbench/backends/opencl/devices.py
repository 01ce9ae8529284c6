"""Finding OpenCL devices, and what is peculiar to their drivers."""

import ctypes
import os
from contextlib import suppress

import pyopencl as cl

from workbench.backends.host import cores, cpu_quota
from workbench.backends.variables import use_one_nvidia_channel
from workbench.backends.wheels import intel_runtime
from workbench.kernel.device import Device, numbered

_SIMULATOR = "Oclgrind"
_UUID_QUERY = 0x106A  # CL_DEVICE_UUID_KHR
_PCI_QUERY = 0x410F  # CL_DEVICE_PCI_BUS_INFO_KHR: the domain, bus, device and function, in four uints
_AMD_TOPOLOGY_QUERY = 0x4037  # CL_DEVICE_TOPOLOGY_AMD: 24 bytes, ending in the bus, device and function
# The CPU runtimes start a thread for each core of the host, whatever a container's quota.
_THREAD_COUNTS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "DPCPP_CPU_NUM_CUS")


def compiles_at_launch(device: cl.Device) -> bool:
    """Whether the driver compiles at a kernel's first launch, as PoCL does for each work-group size."""
    return bool(device.platform.name == "Portable Computing Language")


def driver_handle(device: Device) -> cl.Device:
    """The pyopencl device behind one of the workbench's OpenCL devices."""
    platform, number = device.address
    return platforms()[platform].get_devices()[number]


def platforms() -> list[cl.Platform]:
    _announce_intel_runtime()
    use_one_nvidia_channel()
    for variable in _THREAD_COUNTS if cores() < len(os.sched_getaffinity(0)) else ():
        os.environ.setdefault(variable, str(cores()))
    try:
        return cl.get_platforms()
    except cl.Error:
        return []


def _announce_intel_runtime() -> None:
    """Adds the `cpu` extra's runtime to the drivers that the loader tries."""
    if runtime := intel_runtime():
        known = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys([*filter(None, known), runtime]))


def opencl_devices() -> list[Device]:
    """Lists each device once, even if its driver is registered twice. Oclgrind, a simulator, is left out."""
    found: dict[object, Device] = {}
    for platform_number, platform in enumerate(platforms()):
        if platform.name == _SIMULATOR:
            continue
        with suppress(cl.Error):
            for number, device in enumerate(platform.get_devices()):
                described = describe_device(device, (platform_number, number))
                found.setdefault((described.name, described.driver, described.uuid or number), described)
    devices = numbered(found.values())
    # Of two runtimes for one CPU, PoCL builds more slowly and supports less.
    return sorted(devices, key=lambda device: (not device.is_gpu, device.kind != "cpu", "PoCL" in device.name))


def oclgrind_device() -> Device | None:
    numbers = (number for number, platform in enumerate(platforms()) if platform.name == _SIMULATOR)
    return next((describe_device(platforms()[number].get_devices()[0], (number, 0)) for number in numbers), None)


def describe_device(device: cl.Device, address: tuple[int, int]) -> Device:
    platform = device.platform.name.replace("Portable Computing Language", "PoCL").replace("(R)", "")
    units = device.max_compute_units
    features = frozenset(device.extensions.split())
    return Device(
        name=f"{device.name.strip()} ({platform})",
        kind=_kind(device),
        driver=f"{platform} {device.driver_version}",
        language="opencl",
        vendor=device.vendor,
        compute_units=min(units, cpu_quota() or units) if _kind(device) == "cpu" else units,
        max_group_size=device.max_work_group_size,
        local_bytes=device.local_mem_size,
        cache_bytes=device.global_mem_cache_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        vector_bytes=4 * device.native_vector_width_float,
        features=features,
        compute_capability=(device.compute_capability_major_nv, device.compute_capability_minor_nv)
        if "cl_nv_device_attribute_query" in features
        else (0, 0),
        address=address,
        uuid=_card_identity(device, features),
    )


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.CPU:
        return "cpu"
    if device.type & cl.device_type.GPU:
        return "gpu"
    return "emulated" if "emulation" in f"{device.name} {device.platform.name}".lower() else "accelerator"


def _card_identity(device: cl.Device, features: frozenset[str]) -> str:
    """The card's UUID, else its PCI address, which is the same whichever cards a process is allowed to see."""
    if "cl_khr_device_uuid" in features and any(uuid := _query(device, _UUID_QUERY, 16)):
        return uuid.hex()
    if "cl_khr_pci_bus_info" in features and (address := _query(device, _PCI_QUERY, 16)):
        return f"pci-{address.hex()}"
    if "cl_amd_device_attribute_query" in features and any(place := _query(device, _AMD_TOPOLOGY_QUERY, 24)[-3:]):
        return f"pci-{place.hex()}"
    return ""


def _query(device: cl.Device, name: int, nbytes: int) -> bytes:
    """Calls clGetDeviceInfo for what pyopencl has no query for. Returns no bytes if the driver refuses."""
    answer = ctypes.create_string_buffer(nbytes)
    get_info = ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo
    failed = get_info(ctypes.c_void_p(device.int_ptr), name, ctypes.c_size_t(nbytes), answer, None)
    return b"" if failed else answer.raw
