"""Has cargo build the library and `anydnn run`, and puts them in the wheel with the headers."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = _build(self.root, "--lib")["libdnnl.so"]
        run = _build(self.root, "--package=anydnn-run", "--config=profile.release.lto=false")
        # An editable install finds them all in the checkout.
        if version != "editable":
            build_data["force_include"] |= {library: "anydnn/libdnnl.so.3", "include": "anydnn/include"}
            build_data["force_include"] |= {run[name]: f"anydnn/{name}" for name in ("anydnn-run", "libanydnn_run.so")}
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}


def _build(checkout: str, *options: str) -> dict[str, str]:
    """Builds as CMake does, so that either reuses the other's work. Gives each file's path by its name."""
    cargo = shutil.which("cargo") or shutil.which(Path.home() / ".cargo/bin/cargo")
    if not cargo:
        raise FileNotFoundError("anyDNN is built with cargo, which was not found: install Rust with rustup")
    command = [cargo, "build", "--release", "--locked", *options, "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    files: list[str] = [file for message in messages for file in json.loads(message).get("filenames", [])]
    return {Path(file).name: file for file in files}
