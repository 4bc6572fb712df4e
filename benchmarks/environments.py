"""An environment for each peer, and a way to run jobs in it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from functools import cache
from pathlib import Path

from benchmarks.record import ROOT, SCRATCH, Row

# Arguments of successive pip commands. dlkoopman and pykoopman pin a numpy, and pykoopman a
# torch, older than ours. Without those pins every method runs on the same numerical libraries.
INSTALLS = {
    "pykoop": [["pykoop==2.0.1"]],
    "dlkoopman": [["--no-deps", "dlkoopman==1.2.1", "shortuuid==1.0.13"]],
    "pykoopman": [
        ["--no-deps", "pykoopman==1.2.1", "pydmd==0.4.1", "derivative==0.6.3"],
        ["lightning==2.5.5", "scikit-learn", "optht", "prettytable", "spectral-derivatives"],
        ["setuptools<81"],  # the last with pkg_resources
    ],
    "deepSI": [
        ["--no-deps", "deepSI==0.4.4", "nonlinear_benchmarks==0.1.2"],
        ["cloudpickle", "progressbar2", "gdown", "rarfile"],
    ],
    "jax-sysid": [["jax-sysid==1.1.0"]],  # with the older scipy and numpy that it needs
}


def peer_versions() -> dict[str, str]:
    """The pinned version of each peer."""
    pins = (word.split("==") for steps in INSTALLS.values() for word in steps[0] if "==" in word)
    return {name: version for name, version in pins if name in INSTALLS}


@cache
def python_for(package: str) -> Path:
    """The interpreter that has ``package``, in an environment layered over this one."""
    if package not in INSTALLS:
        return Path(sys.executable)
    home = SCRATCH / package
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python, stamp = Path(paths["scripts"], "python"), home / "installed.json"
    wanted = json.dumps([INSTALLS[package], sys.prefix, sys.version])
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(home, ignore_errors=True)
        venv.create(home, symlinks=True)
        Path(paths["purelib"], "main.pth").write_text(sysconfig.get_path("purelib"))
        for arguments in INSTALLS[package]:
            quietly = ["--quiet", "--no-compile", "--no-warn-conflicts"]
            subprocess.run([python, "-m", "pip", "install", *quietly, *arguments], check=True)
        stamp.write_text(wanted)
    return python


def call(package: str, function: str, jobs: list[Row]) -> list[Row]:
    """Call ``benchmarks.<function>(**job)`` for each job, in one new process that has ``package``.

    Each row holds the job, what the call returned, and the process's peak memory so far.
    """
    # dlkoopman writes a log to its working directory.
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "jobs.json")
        exchange.write_text(json.dumps(jobs))
        finished = subprocess.run(
            [python_for(package), "-m", "benchmarks.worker", function, exchange],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "TQDM_DISABLE": "1"},
            capture_output=True,
            text=True,
        )
        if finished.returncode:
            raise RuntimeError(f"{function} failed for {package}:\n{finished.stderr}")
        return json.loads(exchange.read_text())
