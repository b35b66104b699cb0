"""The devices of ferrule.tvm."""

from __future__ import annotations

import dataclasses
from typing import Any

from ferrule import Error, _runtime

CPU = 1
CUDA = 2
OPENCL = 4
EXT_DEV = 12
_GPU_NAMES = {CUDA: "cuda", OPENCL: "opencl"}
_TYPES = {"cpu": CPU, "llvm": CPU, "c": CPU, "ext_dev": EXT_DEV, "cuda": CUDA, "opencl": OPENCL}


@dataclasses.dataclass(frozen=True)
class Device:
    """A device, by DLPack's number for its type."""

    device_type: int
    device_id: int = 0

    @property
    def exist(self) -> bool:
        """Whether models can run on it."""
        try:
            check_devices(self)
        except Error:
            return False
        return True

    def sync(self) -> None:
        """Returns at once, since a call on any device has finished when it returns."""

    def __repr__(self) -> str:
        name = "cpu" if self.device_type == CPU else _GPU_NAMES.get(self.device_type)
        return (
            f"{name}({self.device_id})" if name else f"Device({self.device_type}, {self.device_id})"
        )


def cpu(dev_id: int = 0) -> Device:
    """The host."""
    return Device(CPU, dev_id)


def ext_dev(dev_id: int = 0) -> Device:
    """The host under another name."""
    return Device(EXT_DEV, dev_id)


def cuda(dev_id: int = 0) -> Device:
    """A GPU of NVIDIA's."""
    return Device(CUDA, dev_id)


def opencl(dev_id: int | None = None) -> Device:
    """An OpenCL device. With no id, it is the one that models use by default."""
    try:
        return Device(*_runtime.open_gpu("opencl")) if dev_id is None else Device(OPENCL, dev_id)
    except Error:
        return Device(OPENCL)


def enabled(target: str) -> bool:
    """Whether models can run on a kind of device."""
    name = target.strip().partition(" ")[0]
    return name in _TYPES and Device(_TYPES[name]).exist


def device(dev_type: str | int | Device, dev_id: int = 0) -> Device:
    """A device by its number, its name, or a target such as "llvm -mcpu=skylake"."""
    if isinstance(dev_type, Device):
        return dev_type
    if isinstance(dev_type, int):
        return Device(dev_type, dev_id)
    name = str(dev_type).strip().partition(" ")[0]
    if name not in _TYPES:
        raise Error(f"there is no device {dev_type!r}; the devices are {', '.join(_TYPES)}")
    return Device(_TYPES[name], dev_id)


def check_devices(devices: Any) -> str | None:
    """Takes one device, or a list of them. Gives the name of the first GPU, if there is any."""
    gpus = []
    for item in devices if isinstance(devices, list | tuple) and devices else [devices]:
        refusal = f"the device must be ferrule.tvm.cpu() or a GPU that exists, not {item!r}"
        if not isinstance(item, Device) or item.device_type not in _TYPES.values():
            raise Error(refusal)
        if item.device_type in _GPU_NAMES:
            gpus.append(f"{_GPU_NAMES[item.device_type]}:{item.device_id}")
            try:
                _runtime.open_gpu(gpus[-1])
            except Error as error:
                raise Error(f"{refusal}: {error}") from None
    return gpus[0] if gpus else None
