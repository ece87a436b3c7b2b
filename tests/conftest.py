import pytest
import tasks  # noqa: F401  Registers the tests' environments.
from hypothesis import settings

from miai.core.hardware import limit_threads
from miai.core.quiet import set_framework_defaults

set_framework_defaults()
limit_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rest", metavar="URL", help="Run the conformance suite against this server, with --grpc.")
    parser.addoption("--grpc", metavar="HOST:PORT", help="That server's gRPC address.")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_validator_process(monkeypatch):
    """Checks the export in this process, which saves starting TensorFlow again in tests of other things."""
    from helpers import validate_here

    monkeypatch.setattr("miai.pipelines.runner.validating", validate_here)
