import pytest
from service_process import run_service


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A server with an API key, shared by the tests that do not stop it."""
    arguments = ["--max-upload-mb=4", "--max-duration=100"]
    secrets = {"DUOLOGUE_API_KEY": "test-key", "TWILIO_AUTH_TOKEN": "test-token"}
    with run_service(tmp_path_factory.mktemp("service"), *arguments, **secrets) as process:
        yield process
