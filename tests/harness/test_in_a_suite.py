from tests.harness.test_driver import asked, doubles, error, init, paid
from tests.support.commands import call, call_json
from tests.support.servers import scripted_route


def test_a_suite_resumes_a_harness_and_then_keeps_it():
    has_key = [False]

    def play(body):
        return error(401) if asked(body) == 5 and not has_key[0] else doubles(body)

    def ended(*flags, status=0):
        (run,) = call_json("run", "suite", "--out", "../runs", *flags, status=status)["runs"]
        return run["status"], run["score"]

    with scripted_route(play) as route:
        init(route, folder="suite/doubles")
        assert ended(status=4) == ("incomplete", None)
        has_key[0] = True
        assert ended() == ("resumed", 0.8)
        assert sorted(paid(route)) == [1, 2, 4, 5, 5, 6]
        sent = len(route.bodies)
        assert ended() == ("kept", 0.8)
        assert ended("--set", "model.id=other", status=2) == ("error", None)
        assert len(route.bodies) == sent
    call("verify", "../runs/doubles")
