import pytest

from tests.postgres import running_postgres


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "integration" in item.path.parts:
            item.add_marker(pytest.mark.integration)


@pytest.fixture
def postgres():
    with running_postgres() as server:
        yield server
