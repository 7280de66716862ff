"""`anydnn info`: the library, and each engine's device."""

import ctypes

from .._engine import Engine
from .._library import check, lib, library_path


def info() -> None:
    show_library()
    # Where there is no device, the refusal of the first engine says what to install.
    first = Engine()
    for index in range(Engine.count()):
        engine = Engine("gpu", index) if index else first
        show_engine(f"gpu {index}", engine)
        print(f"  USM:         {', '.join(usm_kinds(engine)) or 'none'}")
    show_engine("cpu", Engine("cpu"))


def show_library() -> None:
    version = lib.dnnl_version().contents
    release = version.hash.decode().removeprefix("anydnn-")
    print(f"anyDNN {release}, with the API of oneDNN {version.major}.{version.minor}.{version.patch}", flush=True)
    print(f"Library: {library_path()}", flush=True)


def show_device(title: str, engine: Engine) -> None:
    print(f"\nEngine {title}: {engine.device_name}\n  Driver:      {engine.driver_version}", flush=True)


def show_engine(title: str, engine: Engine) -> None:
    show_device(title, engine)
    print(f"  Kernel tier: {engine.kernel_tier}")


def usm_kinds(engine: Engine) -> list[str]:
    def is_supported(kind: str) -> bool:
        answer = ctypes.c_int()
        check(lib.anydnn_usm_is_supported(engine, getattr(lib, f"anydnn_usm_{kind}"), answer))
        return bool(answer.value)

    return list(filter(is_supported, ("host", "device", "shared")))
