import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """On graphs this small and a busy machine, threads spend their time waiting for each other."""
    with threadpool_limits(1):
        yield
