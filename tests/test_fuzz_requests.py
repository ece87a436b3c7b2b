"""Mutated requests to the model server and to the web page, each of which the test starts on this machine."""

import asyncio
import gzip
import json
import shutil
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import pytest
import urllib3
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as PageServer
from clients import Clients
from conformance_models import SHIPPED, TWO_VERSIONS, write_models
from fuzzing import as_bytes, fuzz, mutate, mutate_bytes, mutate_tree
from games import game_named, oracle_of
from google.protobuf.json_format import MessageToDict, ParseDict

import miai
from miai.search.players import Searcher
from miai.serving import messages
from miai.serving.page.site import Site
from miai.serving.server.choices import Choices

# A model, a signature, and its inputs.
QUESTIONS = [
    ("dqn-cartpole", "", {"observation": np.zeros((2, 4), np.float32)}),
    ("dqn-cartpole", "masked", {"observation": np.ones((1, 4), np.float32), "action_mask": np.ones((1, 2), bool)}),
    ("echo", "", {"real": np.ones((2, 2), np.float32), "whole": np.array([1, 2])}),
    ("echo", "flag", {"flag": np.array([True, False])}),
    ("echo", "text", {"text": np.array([b"a", b"bc"], object)}),
    ("echo", "total", {"values": np.ones((2, 1, 2))}),
]
JSON_WORDS = ["NaN", "-Infinity", "null", "true", "\\ud800", "\\u0000", '{"b64": "YQ=="}', "[" * 40, "[" * 5000]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    write_models(folder := tmp_path_factory.mktemp("models"), "")
    for unused in ("dqn-pong", "reinforce-cartpole", "scale"):
        shutil.rmtree(folder / unused)
    shutil.copytree(SHIPPED / "alphazero-connect4", folder / "connect4")
    limits = {"max_simulations": 8, "max_body_bytes": 1 << 17}
    with (
        miai.serve(folder, block=False, rest_port=0, grpc_port=0, settings=limits) as running,
        closing(Clients(running.listening.rest, running.listening.grpc)) as clients,
    ):
        yield clients


def json_body(rng, value):
    """A body and its headers, one of which is changed."""
    text, way = json.dumps(value), rng.random()
    if way < 0.55:
        return json.dumps(mutate_tree(rng, value)).encode(), {}
    if way < 0.95:
        return as_bytes(mutate(rng, text, JSON_WORDS)), {}
    return mutate_bytes(rng, gzip.compress(text.encode(), mtime=0)), {"Content-Encoding": "gzip"}


def check_status(status, text):
    assert status < 500, text
    if status != 200:
        raise miai.UserError(text)


def test_rest_bodies(server):
    def make(rng):
        model, signature, inputs = rng.choice(QUESTIONS)
        columns = {name: (each.astype(str) if each.dtype == object else each).tolist() for name, each in inputs.items()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        bare = next(iter(columns.values()))
        body = rng.choice(({"inputs": columns}, {"instances": rows}, {"inputs": bare}, {"instances": bare}))
        if rng.random() < 0.15:
            return "connect4:move", *json_body(rng, {"position": "4453", "simulations": 2})
        return f"{model}:predict", *json_body(rng, body | {"signature_name": signature})

    def read(case):
        reply = pool.request("POST", f"{server.rest}/v1/models/{case[0]}", *case[1:2], headers=case[2])
        check_status(reply.status, reply.data)
        assert json.loads(reply.data).keys() & {"outputs", "predictions", "move"}

    with urllib3.PoolManager(retries=False) as pool:
        fuzz("REST bodies", 400, make, read)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_grpc_bodies(server):
    def make(rng):
        model, signature, inputs = rng.choice(QUESTIONS)
        request = messages.PredictRequest(
            model_spec={"name": model, "signature_name": signature, "version": {"value": 1}}
        )
        for name, array in inputs.items():
            messages.write_tensor(request.inputs[name], array, packed=rng.random() < 0.5)
        tensor, way = request.inputs[rng.choice(list(inputs))], rng.randrange(5)
        if way == 0:
            tensor.dtype = rng.randrange(30)
        elif way == 1:
            del tensor.tensor_shape.dim[:]
            for size in rng.choices((0, 0, 1, 1, 2, 4, -1, 999, 2**31, 2**62), k=rng.choice((0, 1, 2, 3, 32, 70))):
                tensor.tensor_shape.dim.add(size=size)
        elif way == 2:
            fields = MessageToDict(request) | {"outputFilter": rng.choice(([], ["action"], ["half", "half"]))}
            # What no message can hold is left to the mutation of bytes.
            with suppress(Exception):
                request = ParseDict(mutate_tree(rng, json.loads(json.dumps(fields, sort_keys=True))), type(request)())
        data = request.SerializeToString(deterministic=True)
        methods = ["PredictionService/Predict"] * 8 + [
            "PredictionService/GetModelMetadata",
            "ModelService/GetModelStatus",
        ]
        return rng.choice(methods), mutate_bytes(rng, data) if way > 2 else data

    def read(case):
        try:
            server.channel.unary_unary(f"/tensorflow.serving.{case[0]}")(case[1], timeout=60)
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"), error
            raise miai.UserError from error

    fuzz("gRPC bodies", 400, make, read)


def test_model_configs():
    good = f'model_config_list {{ config {{ name: "scale" {TWO_VERSIONS} }} }}'
    words = ["latest { num_versions: 2 }", "all {}", "<", "\\777", "\\x", "\\U99999999"]

    def read(contents):
        Path("models.config").write_bytes(contents)
        Choices(Path("models.config"), {}).of("scale")

    fuzz("model configs", 200, lambda rng: as_bytes(mutate(rng, good, words)), read)


POSITIONS = {"connect4": ("4453", "4"), "go5": ("C3 pass", "pass"), "chess": ("e2e4 e7e5", "g1f3")}


@pytest.fixture
def post_to_page():
    searchers = {name: partial(Searcher, game_named(name), oracle_of(), 0) for name in POSITIONS}

    async def start():
        await (client := Client(PageServer(Site(searchers, "127.0.0.1").application))).start_server()
        return client

    async def post(path, body, headers):
        async with client.post(path, data=body, headers={"Content-Type": "application/json"} | headers) as reply:
            return reply.status, await reply.read()

    with asyncio.Runner() as runner:
        client = runner.run(start())
        yield lambda *request: runner.run(post(*request))
        runner.run(client.close())


def test_the_pages_requests(post_to_page):
    def make(rng):
        position, move = POSITIONS[model := rng.choice(list(POSITIONS))]
        question = {"model": model, "position": position, "simulations": 2, "side": 1}
        body, headers = json_body(rng, question | rng.choice(({"move": move}, {"plies": 1})))
        if rng.random() < 0.1:
            headers["Host"] = "".join(filter(str.isprintable, mutate(rng, "localhost:8000")))[:100]
        return f"/api/{rng.choice(('position', 'analysis', 'record'))}", body, headers

    fuzz("the page's requests", 200, make, lambda case: check_status(*post_to_page(*case)))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LocalHost"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Host": "[:x"}, 403),
        ({"Content-Encoding": "gzip"}, 400),
    ],
)
def test_the_page_answers_odd_headers(post_to_page, headers, status):
    assert post_to_page("/api/position", b'{"model": "connect4"}', headers)[0] == status
