import socket

from hostplane.kube.config import Config
from hostplane.operator.idleness import Idleness


async def test_a_server_that_does_not_answer_is_never_idle():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server, idleness = Config(f"https://127.0.0.1:{closed.getsockname()[1]}"), Idleness()
        for _ in range(2):
            idleness.since = idleness.next_look = -1000
            assert await idleness.seconds_left([server], 40) == 10
