import pytest

from tests.running_service import running


@pytest.fixture
def store(tmp_path):
    """Where the store is. The integration tests run some of these tests again with PostgreSQL in its place."""
    return tmp_path / "store.db"


@pytest.fixture
def live(store):
    with running(store) as started:
        yield started
