import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

TRAIN_BOTH = """
import numpy as np
from cellarena.detectors.solo import solo
from cellarena.imputation.task import example
from cellarena.imputers.scvi_tools import scvi

observed = example()
assert np.isfinite(scvi(observed, seed=0, max_epochs=2)).all()
assert len(solo(observed.counts, seed=0, max_epochs=2).scores) == observed.counts.shape[0]
"""


def test_scvi_and_solo_train_as_one_of_a_slurm_jobs_several_tasks(tmp_path):
    """In a process of its own, since Lightning reads its rank when it is imported."""
    if not find_spec("scvi"):
        pytest.skip("needs scvi-tools")
    job = {"NTASKS": "4", "JOB_NAME": "bench", "JOB_ID": "7", "PROCID": "2", "LOCALID": "2", "NODEID": "0"}
    environment = os.environ | {f"SLURM_{name}": value for name, value in job.items()}
    done = subprocess.run(
        [sys.executable, "-c", TRAIN_BOTH], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
