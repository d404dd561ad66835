import gc
import os
from importlib.metadata import version
from pathlib import Path

# Before NumPy loads: workers whose BLAS threads outnumber the cores slow each other twentyfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Most of the tests' time is compilation, so LLVM does not optimise. An empty XLA_FLAGS turns it on.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_parallel_codegen_split_count=1"
    # JAX 0.10's older code generator is twice as quick.
    + " --xla_cpu_use_fusion_emitters=false"
    * version("jaxlib").startswith("0.10."),
)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("MPLBACKEND", "agg")
# Workers share a GPU, of which each would otherwise claim three quarters.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"
gc.set_threshold(100_000)  # as tracing makes many objects, and few cycles


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def dataset():
    """A function from the name of a public data set to its X, y and column names."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout")

    def load(name):
        header, *lines = (DATA / f"{name}.csv").read_text().splitlines()
        table = np.loadtxt(lines, delimiter=",")
        return table[:, :-1], table[:, -1], np.array(header.replace('"', "").split(",")[:-1])

    return load


@pytest.fixture(autouse=True, scope="session")
def share_compiled_code_between_files(tmp_path_factory):
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code():
    """Every compiled kernel holds memory maps, of which a process has a limited number."""
    yield
    jax.clear_caches()
