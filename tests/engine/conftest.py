import pytest
import tiny
from engine import harness


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def llama(llama_folder):
    """For `harness.fresh`, which gives each test an engine of its own."""
    with harness.loaded(llama_folder) as engine:
        yield engine


@pytest.fixture(scope="session")
def stock_llama(llama_folder):
    return harness.stock(llama_folder)
