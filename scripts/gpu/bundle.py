"""The folder that takes the built tests to a machine with no compiler."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .test import Test

MANIFEST = "tests.json"
_BUILD_FILES = ("CMake*", "Makefile", "*.cmake", "*.a", "*.ninja", ".ninja*", "Testing", "include")
# The programs that take --queue.
_SHARING = ("primitives", "graphs")


def pack(bundle: Path, callers: Path, fuzz: Path) -> None:
    shutil.copytree(callers, bundle, ignore=shutil.ignore_patterns(*_BUILD_FILES))
    shutil.copy(fuzz, bundle / "bin" / "fuzz")
    # A container may have a driver and no loader.
    cache = (callers / "CMakeCache.txt").read_text()
    (loader,) = re.findall(r"(?m)^OpenCL_LIBRARY:FILEPATH=(.*)$", cache)
    shutil.copy(loader, bundle / "lib" / "libOpenCL.so.1")
    subprocess.run(["strip", *bundle.glob("bin/*"), *bundle.glob("lib/*")], check=True)
    listing = subprocess.check_output(["ctest", "-C", "gpu", "--show-only=json-v1"], cwd=callers)
    tests = [_from_ctest(entry, callers.resolve()) for entry in json.loads(listing)["tests"]]
    rust = Test("rust.fuzz", ["bin/fuzz", "--nocapture", "device"], fails_on=["is passed over", "running 0 tests"])
    (bundle / MANIFEST).write_text(json.dumps([vars(test) for test in [rust, *tests] if test], indent=1))


def unpack(bundle: Path, work: Path) -> None:
    """Tests write beside themselves, so they run in a copy."""
    shutil.copytree(bundle, work)
    for program in [*work.glob("bin/*"), work / "lib" / "anydnn-run"]:
        program.chmod(0o755)


def tests_in(work: Path) -> list[Test]:
    return [Test(**fields) for fields in json.loads((work / MANIFEST).read_text())]


def _from_ctest(entry: dict[str, Any], callers: Path) -> Test | None:
    """None for a test that uses no device."""
    name, properties = entry["name"], {each["name"]: each["value"] for each in entry["properties"]}
    if name.startswith("oclgrind."):
        return Test(name, [], skipped_because="it runs on Oclgrind, not on a GPU")
    if "device" not in properties.pop("LABELS", []):
        return None
    environment = dict(setting.split("=", 1) for setting in properties.pop("ENVIRONMENT", []))
    if "LD_PRELOAD" in environment:
        return Test(name, [], skipped_because="it runs on a fake device")
    program = Path(entry["command"][0]).resolve()
    is_ours = program.is_relative_to(callers)
    test = Test(
        name,
        [str(program.relative_to(callers)) if is_ours else Path(entry["command"][0]).name, *entry["command"][1:]],
        folder=str(Path(properties.pop("WORKING_DIRECTORY")).resolve().relative_to(callers)),
        environment=environment,
        seconds=properties.pop("TIMEOUT", Test.seconds),
        fails_on=properties.pop("FAIL_REGULAR_EXPRESSION", []),
        skip_status=properties.pop("SKIP_RETURN_CODE", None),
        is_shared=is_ours and program.name in _SHARING,
        is_late=bool(properties.pop("DEPENDS", None)),
        cost=properties.pop("COST", 0),
    )
    if properties:
        raise ValueError(f"the test {name} sets {', '.join(properties)}, which {__file__} does not carry over")
    return test
