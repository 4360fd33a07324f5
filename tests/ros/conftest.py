from contextlib import closing

import pytest
from processes import Node, require_loopback

from robot.dvrk.transport import open_transport


@pytest.fixture(scope="session", autouse=True)
def ros():
    try:
        return require_loopback()
    except SystemExit as refusal:
        pytest.exit(f"{refusal} `make test-ros` does.", returncode=2)


@pytest.fixture(scope="session")
def transport(ros):
    with closing(open_transport("sst_test", ros)) as transport:
        yield transport


@pytest.fixture(scope="session")
def running_node(ros, tmp_path_factory):
    with Node(
        tmp_path_factory.mktemp("ros") / "node", "--kinematics-only", "--ros", ros, "--image-rate-hz", 30
    ) as node:
        node.wait_until_started()
        yield node
        node.type("quit")
        assert node.result()["success_by_scene"] and node.returncode == 0


@pytest.fixture
def node(running_node):
    running_node.reset()
    return running_node
