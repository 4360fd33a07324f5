import time

import pytest
from echo import SAMPLES
from processes import PATIENCE_S, Command, Node, wait_for

from robot.dvrk.messages import Bool, Image, JointState, Joy, OperatingState, PoseStamped
from robot.dvrk.transport import Kind


def listen(transport, topic, message, kind=Kind.STREAM):
    heard = []
    transport.subscribe(topic, message, kind, heard.append)
    return heard


@pytest.fixture(scope="module")
def echo(ros, tmp_path_factory):
    with Command(tmp_path_factory.mktemp("ros") / "echo", "echo", ros) as process:
        yield process
        process.stdin.close()
        assert process.wait(PATIENCE_S) == 0, process.said()


@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: message.TYPE)
def test_a_message_comes_back_from_another_process_unchanged(transport, echo, message):
    kind = type(message)
    heard = listen(transport, f"/back/{kind.__name__}", kind)
    publisher = transport.publisher(f"/out/{kind.__name__}", kind, Kind.COMMAND)
    wait_for(publisher.matched, "a subscriber", [echo])
    assert wait_for(lambda: publisher.publish(message) or heard, "the echo", [echo])[0] == message


def test_a_best_effort_publisher_is_heard(ros, transport, echo):
    if ros == "ros1":
        pytest.skip("only ROS 2 has best effort")
    heard = listen(transport, "/best_effort", Bool)
    assert wait_for(lambda: heard, "a message", [echo])[0] == Bool(True)


def test_the_graph_shows_publishers_and_their_types(transport, node):
    listen(transport, "/only_listened_to", Bool)
    expected = {
        "/PSM1/measured_cp": PoseStamped,
        "/PSM2/operating_state": OperatingState,
        "/stereo/left/image_raw": Image,
    }
    wait_for(lambda: expected.keys() <= transport.topic_types().keys(), "discovery", [node])
    types = transport.topic_types()
    assert all(types[topic] == {kind.TYPE} for topic, kind in expected.items()) and "/only_listened_to" not in types
    assert [transport.count_publishers(topic) for topic in ("/PSM1/measured_cp", "/only_listened_to")] == [1, 0]
    assert transport.publisher("/unheard", Bool, Kind.COMMAND).matched() == 0
    assert time.time() - PATIENCE_S < transport.now() <= time.time()


def test_a_late_subscriber_gets_the_backlog_of_events(ros, transport, node):
    node.order("press bicoag")
    heard = listen(transport, "/footpedals/bicoag", Joy, Kind.EVENT)
    wait_for(lambda: heard and heard[-1].buttons == (1,), "the press", [node])
    assert [event.buttons for event in heard] == ([(0,), (1,)] if ros == "ros2" else [(1,)])


def test_the_node_obeys_a_command_and_marks_invalid_data(transport, node):
    jaws = listen(transport, "/PSM2/jaw/setpoint_js", JointState)
    servo = transport.publisher("/PSM2/jaw/servo_jp", JointState, Kind.COMMAND)
    wait_for(lambda: servo.publish(JointState((-0.2,))) or (jaws and jaws[-1].position == (-0.2,)), "the jaw", [node])
    assert jaws[-1].stamp > 0
    node.order("fault invalid_poses")
    wait_for(lambda: jaws[-1].stamp == 0, "a zero stamp", [node])


def test_the_node_refuses_to_start_beside_another_dvrk(ros, node, tmp_path):
    with Node(tmp_path / "second", "--kinematics-only", "--ros", ros) as second:
        assert second.wait(PATIENCE_S) == 2 and "already has a publisher" in second.said()
    node.order("clear")  # The first never saw a rival.
