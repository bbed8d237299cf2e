import pytest


@pytest.fixture
def prune(project, command):
    def run(*options, code=0):
        project.save()
        ended, said, errors = command("prune", "--config", project.path, *options)
        assert ended == code, said + errors
        return said + errors

    return run
