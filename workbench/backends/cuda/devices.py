"""Finds CUDA devices, and opens a context on one."""

from cuda.bindings import driver as cu

from workbench.backends.cuda.compiler import nvrtc_version
from workbench.backends.cuda.errors import checked
from workbench.backends.variables import use_one_nvidia_channel
from workbench.kernel.device import Device, numbered


def cuda_devices() -> list[Device]:
    """Lists the cards. There are none if the driver is missing, or too old for what NVRTC builds."""
    use_one_nvidia_channel()
    try:
        failed = cu.cuInit(0)[0]
    except RuntimeError:  # the driver's library isn't there
        return []
    if failed or (version := checked(cu.cuDriverGetVersion())) // 1000 < nvrtc_version()[0]:
        return []
    driver = f"CUDA {version // 1000}.{version % 1000 // 10}, NVRTC {'.'.join(map(str, nvrtc_version()))}"
    return numbered([_describe(number, driver) for number in range(checked(cu.cuDeviceGetCount()))])


def open_context(device: Device) -> None:
    """Makes the card's context this thread's current one."""
    use_one_nvidia_channel()
    checked(cu.cuInit(0), "launch_error", "allocate")
    handle = checked(cu.cuDeviceGet(device.address[0]), "launch_error", "allocate")
    checked(cu.cuCtxSetCurrent(checked(cu.cuDevicePrimaryCtxRetain(handle), "launch_error", "allocate")))


def _describe(number: int, driver: str) -> Device:
    handle = checked(cu.cuDeviceGet(number))

    def attribute(name: str) -> int:
        return checked(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), handle))

    name = checked(cu.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
    return Device(
        name=f"{name} (CUDA)",
        kind="gpu",
        driver=driver,
        language="cuda",
        vendor="NVIDIA Corporation",
        compute_units=attribute("MULTIPROCESSOR_COUNT"),
        max_group_size=attribute("MAX_THREADS_PER_BLOCK"),
        local_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        cache_bytes=attribute("L2_CACHE_SIZE"),
        max_buffer_bytes=checked(cu.cuDeviceTotalMem(handle)),
        compute_capability=(attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        address=(number,),
        uuid=bytes(checked(cu.cuDeviceGetUuid(handle)).bytes).hex(),
    )
