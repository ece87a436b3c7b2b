"""Real Ray clusters on this machine's loopback."""

import ipaddress
import secrets
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import TASKS, command, paying_module, quick_train, stored_transitions

import miai
from miai.core.errors import Interrupted

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_validator_process")]


@pytest.fixture(scope="module", autouse=True)
def own_token():
    """Or Ray would keep one in the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield


@pytest.fixture(scope="module")
def cluster():
    from ray.cluster_utils import Cluster

    from miai.pipelines.scaling.on_ray import LOCAL_NODE, ray_kept_private

    with ray_kept_private():
        # So that a dead node is noticed in seconds, not in a minute.
        checks = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "health_check_failure_threshold": 6,
        }
        nodes = Cluster(initialize_head=True, head_node_args=LOCAL_NODE | {"_system_config": checks})
        nodes.add_node(**LOCAL_NODE)
        yield nodes
        nodes.shutdown()


def test_a_node_that_dies_in_mid_run_is_replaced_and_each_step_is_stored_once(cluster, caplog):
    from miai.pipelines.scaling.on_ray import LOCAL_NODE

    # Each worker leaves a note once it has answered an order, and the run goes on until there are three.
    Path("notes").mkdir()
    Path("noting.py").write_text(
        Path(TASKS).read_text().replace("Counter", "Noting")
        + f"""
import os, pathlib
class Noter(gymnasium.Wrapper):
    def step(self, action):
        if self.unwrapped.total == 20 and "RAY_JOB_ID" in os.environ:
            pathlib.Path({str(Path("notes").resolve())!r}, str(os.getpid())).touch()
        return super().step(action)
wrap_environment = Noter
"""
    )
    killed_at = []

    def watch(progress):
        working = len(list(Path("notes").iterdir()))
        if working == 2 and not killed_at:
            killed_at.append(progress.steps)
            # From here on, the module can reach a worker only through Ray.
            Path("noting.py").rename("noting.txt")
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            cluster.add_node(**LOCAL_NODE)
        if working == 3:
            raise Interrupted(signal.SIGINT)

    settings = {"agent": {"prioritized": True, "replay_size": 10**6, "update_every": 256}, "order_steps": 16}
    settings |= {"env": {"delay": 0.01, "longest": 10**4}, "evaluation.every": 10**9}
    options = {"module": "noting.py", "ray_address": cluster.address, "on_progress": watch}
    with pytest.raises(KeyboardInterrupt):
        quick_train("dqn", "Noting-v0", settings, 10**9, minutes=10, out="run", **options)
    assert caplog.text.count("A worker is lost") == 1
    transitions, steps = stored_transitions("run"), miai.inspect("run").checkpoint.steps
    assert len(transitions) == len(set(transitions)) == steps > killed_at[0] > 0
    assert {(episode, step - 1) for episode, step in transitions if step} <= set(transitions)


def test_a_match_a_search_and_a_sweep_run_on_the_cluster(cluster):
    where = {"ray_address": cluster.address}
    result = miai.match("connect4", "minimax:4", "random", games=20, records="records", **where)
    assert result.wins >= 18 and len(list(Path("records").iterdir())) == 20
    (analysis,) = miai.analyze("alphazero-connect4", "445", simulations=200, workers=1, **where)
    assert analysis.move in ("3", "6") and sum(each.visits for each in analysis.candidates) == 200
    settings = {"evaluation": {"episodes": 2, "periodic_episodes": 2}}
    swept = miai.sweep("reinforce", "Chain-v0", steps=32, settings=settings, module=TASKS, workers=1, **where)
    assert swept.best.score.iqm in (0.1, 1)


def test_workers_import_the_files_beside_the_module_and_not_their_namesakes_in_the_working_folder(cluster):
    paying_module(".", 10, 1)
    options = {"module": paying_module("variant", 20, 2), "ray_address": cluster.address, "workers": 1}
    settings = {"evaluation": {"episodes": 2, "periodic_episodes": 2}}
    assert miai.sweep("reinforce", "Pay-v0", steps=32, settings=settings, **options).best.score.iqm == 22


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def alive(processes):
    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(runs, processes))


def test_a_local_cluster_stays_on_loopback_and_ends_with_its_killed_learner_which_resumes():
    settings = ["network.blocks=0", "search.batch=8", "search.simulations=2", "checkpoint_seconds=1"]
    settings += ["agent.learning_starts=50", "agent.batch_size=16", "agent.reuse=1", "evaluation.every=1e9"]
    settings += ["evaluation.games=2", "evaluation.periodic_games=2", "evaluation.rollouts=1"]
    line = command("train", "alphazero", "tictactoe", "--minutes", 10, "--out", "run", "--ray-address", "local")
    with subprocess.Popen([*line, "--workers", "1", *(f"--set={each}" for each in settings)]) as learner:
        try:
            while not (Path("run/run.json").exists() and (at := miai.inspect("run").checkpoint) and at.steps > 200):
                assert learner.poll() is None
                time.sleep(0.5)
            children = psutil.Process(learner.pid).children(recursive=True)
            sockets = [s for each in (psutil.Process(learner.pid), *alive(children)) for s in each.net_connections()]
            commands = {each: " ".join([each.name(), *each.cmdline()]) for each in alive(children)}
        finally:
            learner.kill()
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 4
    assert all(is_loopback(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end)
    assert "gcs_server" in str(commands) and "dashboard.py" not in str(commands)
    deadline = time.monotonic() + 30
    while left := [commands[each] for each in alive(commands) if "Agent" not in commands[each]]:
        assert time.monotonic() < deadline, left
        time.sleep(0.2)
    for lingering in alive(commands):
        lingering.kill()  # The node's two agents try for a minute to report its death.
    steps = miai.inspect("run").checkpoint.steps
    result = miai.resume("run", steps=steps + 50)
    assert result.resumed_from == steps and result.steps >= steps + 50 and result.pushed
