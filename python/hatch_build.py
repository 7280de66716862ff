"""Has cargo build the library, and puts it in the wheel with its headers."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = _build_library(self.root)
        # An editable install finds both in the checkout.
        if version != "editable":
            build_data["force_include"] |= {library: "anydnn/libdnnl.so.3", "include": "anydnn/include"}
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}


def _build_library(checkout: str) -> str:
    """Builds as CMake does, so that either reuses the other's work."""
    cargo = shutil.which("cargo") or shutil.which(Path.home() / ".cargo/bin/cargo")
    if not cargo:
        raise FileNotFoundError("anyDNN is built with cargo, which was not found: install Rust with rustup")
    command = [cargo, "build", "--release", "--locked", "--lib", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    files: list[str] = [file for message in messages for file in json.loads(message).get("filenames", [])]
    return next(file for file in files if Path(file).name == "libdnnl.so")
