import pytest

from kernels import Kernel

SALES = """\
import pandas as pd
sales = pd.DataFrame({"region": ["north", "south", "north"], "profit": [10, -4, 7]})
"""


@pytest.fixture
def start(workspace, signed_in):
    """Starts real kernels with the extension loaded, and ends them."""
    kernels = []

    def start(folder=workspace, *, sales=False, **options):
        kernels.append(Kernel(folder, **options))
        kernels[-1].run(f"%load_ext agentcell\n{SALES if sales else ''}")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def kernel(start):
    return start()
