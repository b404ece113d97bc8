"""Builds the wheel. maturin makes either a module or a command, so the command is built first and added as data."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

# `data` in pyproject.toml names the folder above.
_SCRIPTS = Path("host/python/data/scripts")


def _build_command() -> Path:
    arguments = ["build", "--release", "--locked", "--bin=warpld", "--message-format=json-render-diagnostics"]
    environment = {"CARGO_PROFILE_RELEASE_STRIP": "true", **os.environ}
    output = subprocess.run(["cargo", *arguments], env=environment, stdout=subprocess.PIPE, check=True).stdout
    executables = [json.loads(line).get("executable") for line in output.splitlines()]
    return Path(next(path for path in executables if path))


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    _SCRIPTS.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(_build_command(), _SCRIPTS)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(_SCRIPTS.parent)
