"""What `miai serve` does beyond TF Serving's contract, which test_conformance.py holds."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from clients import Clients, code_of, eventually
from conformance_models import SHIPPED, save_scale
from helpers import command, quick_train
from prometheus_client.parser import text_string_to_metric_families
from tensorflow.core.framework.tensor_pb2 import TensorProto

import miai
from miai.serving import session
from miai.serving.probe import check_answers
from miai.serving.server import servable
from miai.serving.session import Session

ROW = np.float32([[1, 1]])


@pytest.fixture(scope="module")
def scales(tmp_path_factory):
    """Models that multiply by their folder's name."""
    folder = tmp_path_factory.mktemp("scales")
    for factor in (1, 2, 3):
        save_scale(folder / str(factor), factor)
    return folder


@pytest.fixture
def push(scales):
    def push(factor, version, damaged=False):
        shutil.copytree(scales / str(factor), "staging")
        if damaged:
            weights = next(Path("staging/variables").glob("*.data*"))
            weights.write_bytes(bytes(weights.stat().st_size))
        Path("models/scale").mkdir(parents=True, exist_ok=True)
        Path("staging").rename(f"models/scale/{version}")

    return push


@contextmanager
def serving(folder="models", pin=None, **settings):
    options = {"rest_port": 0, "grpc_port": 0, "pin": pin, "settings": {"poll_seconds": 0.02, **settings}}
    with (
        miai.serve(folder, block=False, **options) as server,
        closing(Clients(server.listening.rest, server.listening.grpc)) as clients,
    ):
        yield clients


def factor(server, **choice):
    return server.predict({"name": "scale", **choice}, x=ROW).outputs["y"].float_val[0]


def states(server):
    statuses = server.curl("/v1/models/scale")[1].get("model_version_status", [])
    return {int(s["version"]): (s["state"], s["status"]["error_code"]) for s in statuses}


def metric(server, name, **labels):
    samples = [s for family in text_string_to_metric_families(server.curl("/metrics")[1]) for s in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_versions_are_swapped_under_load_and_a_broken_one_is_reported(push, caplog, monkeypatch):
    sessions = weakref.WeakSet()
    monkeypatch.setattr(servable, "Session", lambda path: sessions.add(session := Session(path)) or session)
    push(1, 1)
    done = threading.Event()

    def client(over_rest):
        seen = []
        while not done.is_set():
            seen.append(server.post("scale", {"inputs": [[1, 1]]})[1]["outputs"][0][0] if over_rest else factor(server))
        return seen

    with serving() as server, ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(client, over_rest) for over_rest in (False, False, True)]
        try:
            push(2, 2)
            eventually(lambda: factor(server) == 2)
            push(3, 3, damaged=True)
            eventually(lambda: states(server).get(3) == ("END", "DATA_LOSS"))
            assert (
                factor(server) == 2 and states(server)[2] == ("AVAILABLE", "OK") and states(server)[1] == ("END", "OK")
            )
            status, health = server.curl("/health")
            assert status == 200 and health["models"] == {"scale": [2]} and "damaged" in health["broken"]["scale/3"]
            assert metric(server, "miai_version_broken", version="3") == 1
            push(3, 10)
            eventually(lambda: factor(server) == 3)
        finally:
            done.set()
        for seen in (future.result() for future in clients):
            assert seen and seen == sorted(seen)
        assert metric(server, "miai_load_failures_total") == caplog.text.count("Version 3 of scale is broken") == 1
        assert metric(server, "miai_request_seconds_count", method="predict", protocol="grpc", code="OK") > 2
        eventually(lambda: len(sessions) == 1)


def test_a_version_that_is_copied_in_slowly_is_served_once_whole(push, scales):
    push(1, 1)
    Path("models/scale/2").mkdir()
    shutil.copy(scales / "2" / "saved_model.pb", "models/scale/2")
    with serving() as server:
        assert factor(server) == 1 and states(server)[2] == ("END", "DATA_LOSS")
        shutil.copytree(scales / "2", "models/scale/2", dirs_exist_ok=True)
        eventually(lambda: factor(server) == 2)
        assert states(server)[2] == ("AVAILABLE", "OK")
        shutil.rmtree("models/scale/2")
        eventually(lambda: factor(server) == 1)


def test_variables_that_arrive_just_after_the_graph_was_loaded_are_missed_and_said_to_be(scales, monkeypatch):
    def load_then_copy(path, graph):
        loaded = load(path, graph)
        shutil.copytree(scales / "2" / "variables", "late/variables")
        return loaded

    shutil.copytree(scales / "2", "late", ignore=shutil.ignore_patterns("variables"))
    load = session._load
    monkeypatch.setattr(session, "_load", load_then_copy)
    with pytest.raises(miai.UserError, match="variables are missing"):
        session.Session(Path("late"))


def test_models_come_and_go(push):
    Path("models").mkdir()
    with serving() as server:
        assert server.curl("/health")[0] == 503
        push(1, 1)
        eventually(lambda: server.curl("/health")[0] == 200)
        Path("models/scale").rename("models/renamed")
        eventually(lambda: server.curl("/health")[1]["models"] == {"renamed": [1]})
        assert code_of(factor, server) == "NOT_FOUND"


def test_a_broken_warm_up_or_card_breaks_the_version():
    for version, file in ((1, None), (2, "tf_serving_warmup_requests"), (3, "model_card.json")):
        shutil.copytree(SHIPPED / "dqn-cartpole" / "1", f"models/pole/{version}")
        if file:
            Path(f"models/pole/{version}/assets.extra/{file}").write_text("not what it should be")
    with serving() as server:
        health = server.curl("/health")[1]
    assert health["models"] == {"pole": [1]} and health["broken"].keys() == {"pole/2", "pole/3"}


def test_a_version_is_pinned_by_option_or_while_running(push, caplog):
    def configure(policy):
        Path("config").write_text(
            f'model_config_list {{ config {{ name: "scale" model_version_policy {{ {policy} }} }} }}'
        )
        Path("config").replace("models/models.config")

    for version in (1, 2, 3):
        push(version, version)
    with serving(pin={"scale": 2}) as server:
        assert factor(server) == 2 and code_of(factor, server, version={"value": 3}) == "NOT_FOUND"
    with serving() as server:
        assert factor(server) == 3
        configure("specific { versions: 1 }")
        eventually(lambda: factor(server) == 1)
        for policy, complaint in (
            ("specific { versions: 9 }", "pinned to [9]"),
            ("nonsense", "not a valid model config"),
        ):
            configure(policy)
            eventually(lambda complaint=complaint: complaint in caplog.text)
            assert factor(server) == 1
        for policy, versions in (("latest { num_versions: 2 }", [3, 2]), ("all {}", [3, 2, 1])):
            configure(policy)
            eventually(lambda versions=versions: server.curl("/health")[1]["models"] == {"scale": versions})
        Path("models/models.config").unlink()
        eventually(lambda: server.curl("/health")[1]["models"] == {"scale": [3]})
    configure("nonsense")
    with pytest.raises(miai.UserError, match="not a valid model config"), serving():
        pass


@pytest.mark.parametrize(
    ("folder", "models"),
    [("models/scale", {"scale": [2]}), ("models/scale/1", {"scale": [1]}), ("dqn-cartpole", {"dqn-cartpole": [1]})],
)
def test_one_model_can_be_served(push, folder, models):
    push(1, 1)
    push(2, 2)
    with serving(folder) as server:
        assert server.curl("/health")[1]["models"] == models


def test_limits_refuse_and_the_server_stays_up(push):
    push(2, 1)
    shutil.copytree("models/scale", "outside")
    with serving(max_body_bytes=50_000, max_rows=8, upload_seconds=0.2) as server:
        url, large = "/v1/models/scale:predict", b" " * 50_000 + b'{"inputs": [[1, 1]]}'
        zipped, chunked = ("--header", "Content-Encoding: gzip"), ("--header", "Transfer-Encoding: chunked")
        assert server.curl(url, large)[0] == server.curl(url, large, *chunked)[0] == 413
        assert server.curl(url, gzip.compress(large), *zipped)[0] == 413
        assert server.curl(url, b"not zipped", *zipped)[0] == 400
        assert server.curl(url, b"{", "--header", "Content-Length: 10")[0] == 408
        for body, message in (
            (b'{"inputs": ' + b"[" * 20_000 + b"]" * 20_000 + b"}", "nested too deeply"),
            (b'{"inputs": ' + b"[" * 40 + b"]" * 40 + b"}", "nested too deeply"),
            (b'{"other": NaN, "inputs": ' + b"[" * 20_000 + b"]" * 20_000 + b"}", "nested too deeply"),
            ({"inputs": [[1, 1]] * 9}, "from 1 to 8 rows"),
            ({"inputs": [1, 1]}, "rows of shape (2,)"),
            ({"inputs": [[1e39, 1]]}, "out of range for float32"),
            (b"\xff\xfe", "not valid JSON"),
        ):
            status, reply = server.post("scale", body)
            assert status == 400 and message in reply["error"]
        for name in (
            "../outside",
            "..%2Foutside",
            "%2E%2E%2Foutside",
            str(Path("outside").resolve()),
            "scale%00",
            "..",
        ):
            assert server.post(name, {"inputs": [[1, 1]]})[0] in (400, 404)
            assert code_of(server.predict, {"name": name}, x=ROW) == "NOT_FOUND"
        assert server.curl("/v1/models/scale:classify", {})[0] == 501 and server.curl("/")[0] == 404

        def claiming(*sizes, **fields):
            return TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": size} for size in sizes]}, **fields)

        for tensor in (
            claiming(2**40, 2, float_val=[1]),
            claiming(0, 2**62, 2**62),
            claiming(-1, 2),
            claiming(1, 2, float_val=[1, 2, 3]),
            claiming(1, 2, tensor_content=b"short"),
            TensorProto(dtype="DT_VARIANT"),
            np.ones((9, 2), np.float32),
        ):
            assert code_of(server.predict, {"name": "scale"}, x=tensor) == "INVALID_ARGUMENT"
        assert code_of(server.predict, {"name": "scale"}, x=np.ones((7_000, 2), np.float32)) == "RESOURCE_EXHAUSTED"
        assert (
            code_of(server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict"), b"\xff")
            == "INVALID_ARGUMENT"
        )
        assert factor(server) == 2 and "outside" not in server.curl("/monitoring/prometheus/metrics")[1]


def test_a_large_body_is_taken_in_any_form(push):
    push(2, 1)
    body = b" " * 2_000_000 + b'{"inputs": [[1, 1]]}'
    with serving() as server:
        for data, header in (
            (body, "Expect: 100-continue"),
            (body, "Transfer-Encoding: chunked"),
            (gzip.compress(body), "Content-Encoding: gzip"),
        ):
            options = "--header", header, "--expect100-timeout", "100"
            assert server.curl("/v1/models/scale:predict", data, *options) == (200, {"outputs": [[2, 2]]})


@contextmanager
def held_up(monkeypatch):
    """No model answers until the end. The event says that one has been asked."""
    running, release, run = threading.Event(), threading.Event(), Session.run
    monkeypatch.setattr(Session, "run", lambda *arguments: running.set() or (release.wait(120) and run(*arguments)))
    try:
        yield running
    finally:
        release.set()


@pytest.mark.parametrize(("answer", "refusal"), [(200, 429), ("OK", "RESOURCE_EXHAUSTED")])
def test_a_full_queue_refuses_at_once(push, monkeypatch, answer, refusal):
    def ask():
        return server.post("scale", {"inputs": [[1, 1]]})[0] if answer == 200 else code_of(factor, server)

    push(2, 1)
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        with held_up(monkeypatch) as running:
            server = stack.enter_context(serving(max_queue=2))
            accepted = [pool.submit(ask)]
            running.wait(120)
            accepted += [pool.submit(ask) for _ in range(2)]
            eventually(lambda: metric(server, "miai_waiting_requests") == 2)
            assert ask() == refusal
        assert [future.result() for future in accepted] == [answer] * 3
        assert (metric(server, "miai_batch_rows_count"), metric(server, "miai_batch_rows_sum")) == (2, 3)


def test_trained_models_check_their_ranges_and_score_as_they_do_locally(no_validator_process):
    noise = quick_train("dqn", "Noise-v0", {"env.space": "tuple"}, steps=100, name="noise")
    with serving(None) as server:
        assert {"noise", "dqn-pong"} <= server.curl("/health")[1]["models"].keys()
        row = {"observation_0": 31, "observation_1": 0, "observation_2": 1}
        assert server.post("noise", {"instances": [row]})[0] == 200
        for body, message in (
            ({"instances": [row | {"observation_0": 32}]}, "from 0 to 31"),
            ({"instances": [row | {"observation_1": -1}]}, "from 0 to 10"),
            ({"instances": [row | {"observation_1": 2**63}]}, "out of range for int64"),
            ({"instances": [row | {"action_mask": [False] * 3}], "signature_name": "masked"}, "must allow an action"),
            (
                {"inputs": {name: [0] * (1 + (name == "observation_0")) for name in row}},
                "differ in their number of rows",
            ),
        ):
            status, reply = server.post("noise", body)
            assert status == 400 and message in reply["error"]
        assert server.post("dqn-pong", {"inputs": np.full((1, 84, 84, 4), 256).tolist()})[0] == 400

        for model, url in ((noise.run, server.rest), (noise.model, server.grpc), (noise.pushed, f"{server.rest}/")):
            assert miai.evaluate(model, server=url) == noise.evaluation
        assert metric(server, "miai_request_seconds_count", model="noise", method="predict", code="OK") == 1 + 3 * 5
        for url, message in (
            (f"{server.rest}/v1/models/other", "404: No model 'other'"),
            (f"grpc://{server.grpc}/v1/models/noise/versions/4", "No version 4"),
            (f"{server.rest}/v1/models/dqn-pong", "inputs are"),
            (f"http://{server.grpc}", "No model server answers"),
            (server.rest.replace("http", "grpc"), "No model server answers"),
        ):
            with pytest.raises(miai.UserError, match=message):
                miai.evaluate("noise", server=url)


@pytest.mark.slow
def test_a_games_model_gives_searched_moves_and_its_local_score(no_validator_process, monkeypatch):
    small = {"network.blocks": 1, "network.width": 8, "evaluation": {"games": 4, "simulations": 8, "rollouts": 8}}
    result = miai.train("alphazero", "tictactoe", steps=100, settings=small, name="game")
    with serving(None, max_simulations=500, max_searches=1) as server:

        def move(body, model="game"):
            return server.curl(f"/v1/models/{model}:move", body)

        # An untrained network, so that only the search can have found the win and the block.
        for position, best in (("a1 a2 b1 b2", "c1"), ("a1 b2 b1", "c1")):
            status, reply = move({"position": position, "simulations": 500})
            assert (status, reply["move"].lower()) == (200, best)
        assert move({"position": "a1 a2 b1 b2"})[1]["value"] == 1
        assert move({"position": "a1 a2 b1 b2 c1"})[1]["move"] is None
        assert not any(each["visits"] for each in move({"position": "", "simulations": 0})[1]["candidates"])
        for body, message in (
            ({"position": "", "simulations": 501}, "up to 500"),
            ({"position": "", "simulations": -1}, "The body must be"),
            ({"simulations": 5}, "position"),
            ({"position": "a1 a1"}, "illegal"),
        ):
            status, reply = move(body)
            assert status == 400 and message in reply["error"]
        assert "not the model of a board game" in move({"position": ""}, "dqn-cartpole")[1]["error"]
        for url in (server.rest, server.grpc):
            assert miai.evaluate("game", server=url) == result.evaluation

        with ThreadPoolExecutor(1) as pool, held_up(monkeypatch) as running:
            first = pool.submit(move, {"position": ""})
            running.wait(120)
            assert move({"position": ""})[0] == 429
        assert first.result()[0] == 200


@pytest.mark.parametrize("option", ["rest_port", "grpc_port"])
def test_a_port_in_use_is_refused(push, option):
    push(1, 1)
    with serving() as server, pytest.raises(miai.UserError, match=option.replace("_", "-")):
        taken = (server.rest if option == "rest_port" else server.grpc).rpartition(":")[2]
        miai.serve("models", block=False, **{"rest_port": 0, "grpc_port": 0, option: int(taken)})


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught there")
def test_the_command_listens_on_loopback_and_finishes_its_requests_on_sigterm(push):
    push(2, 1)
    shutil.copytree(SHIPPED / "dqn-cartpole", "models/pole")
    arguments = command("serve", "models", "--rest-port", 0, "--grpc-port", 0, "--json", "--set", "stop_seconds=100")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            listening = json.loads(process.stdout.readline())

            def open_ports():
                return [c.laddr for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]

            assert {address.ip.removeprefix("::ffff:") for address in open_ports()} == {"127.0.0.1"}
            assert listening["models"] == {"pole": [1], "scale": [1]} and len(open_ports()) == 2
            with socket.create_connection(("127.0.0.1", int(listening["rest"].rpartition(":")[2])), 120) as client:
                body = b'{"inputs": [[1, 3]]}'
                head = f"POST /v1/models/scale:predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
                client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
                assert b"100 Continue" in client.recv(1000)
                process.send_signal(signal.SIGTERM)
                eventually(lambda: not open_ports())
                client.sendall(body)
                assert client.makefile("rb").read().endswith(b'{"outputs":[[2.0,6.0]]}')
            log = "Serving pole, version 1.\nServing scale, version 1.\n"
            assert process.communicate(timeout=120) == ("", log) and process.returncode == 0
        finally:
            process.kill()


def put_on_path(monkeypatch, script):
    Path("bin").mkdir(exist_ok=True)
    Path("bin/tensorflow_model_server").write_text(f"#!/bin/sh\n{script}\n")
    Path("bin/tensorflow_model_server").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="TF Serving does not run there")
def test_the_validator_also_asks_a_tensorflow_model_server_on_the_path(no_validator_process, monkeypatch):
    model = Path(quick_train().model)
    stand_in = f'exec "{sys.executable}" "{Path(__file__).with_name("stand_in_server.py")}" "$@"'
    put_on_path(monkeypatch, stand_in)
    assert "tensorflow_model_server" in check_answers(model, model.with_name("probe.zst"))
    for script, message in ((f"{stand_in} --offset=1", "the policy's"), ("echo No such op >&2; exit 1", "No such op")):
        put_on_path(monkeypatch, script)
        with pytest.raises(miai.MiaiError, match=message):
            check_answers(model, model.with_name("probe.zst"))
    assert not any("stand_in_server" in " ".join(child.cmdline()) for child in psutil.Process().children())
