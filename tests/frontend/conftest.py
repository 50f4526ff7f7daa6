import pytest
from cases import Runner


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("cases"))
    yield runner
    runner.close()
