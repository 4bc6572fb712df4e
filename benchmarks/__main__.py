"""Run the benchmarks, each part in a fresh process on one thread."""

import argparse
import os
import subprocess
import sys

from benchmarks.record import ROOT

PARTS = (
    "tuning",
    "peers",
    "same_dictionary",
    "table1_paper",
    "table1_tuned",
    "scale",
    "accuracy",
    "refit",
    "plates",
    "estimation",
    "intervals",
    "loop",
    "driven",
    "wiener_hammerstein_peers",
    "sparse",
    "opinf_speed",
    "burgers",
    "gpu",
)
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# jax reads NPROC. With a pool of threads, its gradient of a long record is tens of times slower.
ONE_THREAD = dict.fromkeys((*THREADS, "NPROC"), "1")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument(
    "--short", action="store_true", help="tiny runs of the same code, written to .bench/short"
)
arguments = parser.parse_args()
if unknown := [part for part in arguments.parts if part not in PARTS]:
    parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
for part in arguments.parts or PARTS:
    print(f"\n== {part}", flush=True)
    program = f"from benchmarks.{part} import main; main({arguments.short})"
    if subprocess.call([sys.executable, "-c", program], cwd=ROOT, env=os.environ | ONE_THREAD):
        sys.exit(f"The part {part!r} failed.")
