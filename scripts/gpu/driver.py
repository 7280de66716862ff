"""Finds the OpenCL driver that has a GPU, and shows that driver alone to the tests."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROBE = Path(__file__).parents[1] / "setup_probe.py"
# Containers are often given this driver without the file that registers it.
NVIDIA = "libnvidia-opencl.so.1"


def _candidates() -> list[str]:
    chosen = os.environ.get("OCL_ICD_VENDORS")
    vendors = Path("/etc/OpenCL/vendors") / (chosen or "")
    files = sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors] if vendors.suffix == ".icd" else []
    registered = [file.read_text().strip() for file in files if file.is_file()]
    return list(filter(None, [*registered, chosen if chosen and not files else None, NVIDIA]))


def environment(driver: str, libraries: Path, vendors: Path) -> dict[str, str]:
    """The settings that give a process this driver and no other, through the loader in `libraries` if it has one."""
    vendors.mkdir(exist_ok=True)
    (vendors / "gpu.icd").write_text(f"{driver}\n")
    search_path = os.pathsep.join(filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")]))
    return {"OCL_ICD_VENDORS": str(vendors), "LD_LIBRARY_PATH": search_path}


def find(libraries: Path) -> str | None:
    with tempfile.TemporaryDirectory() as vendors:
        for driver in _candidates():
            settings = {**os.environ, **environment(driver, libraries, Path(vendors))}
            if subprocess.run([sys.executable, PROBE, "gpu"], env=settings, check=False).returncode == 0:
                return driver
    return None


def describe_first_engine(settings: dict[str, str]) -> str:
    """Refuses an engine whose device only stands in for a GPU."""
    probe = subprocess.run(
        [sys.executable, PROBE, "engine"], env={**os.environ, **settings}, capture_output=True, text=True, check=False
    )
    if probe.returncode:
        raise ValueError(f"the library's first engine is not a GPU: {probe.stdout}{probe.stderr}")
    return probe.stdout.strip()
