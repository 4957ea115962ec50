import http.server
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

import ding_ext
from ding_ext.settings import text
from ding_ext.studies.cluster import connect
from tests.toys import ROOT, finish, metrics, same_weights, start, toy_config, weights


@pytest.fixture
def cluster(monkeypatch):
    """A real cluster that aims nothing beyond loopback, as Ray's defaults do even with its statistics off."""
    sink = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:  # short, since Ray's socket paths are limited in length
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or it asks the clouds' metadata addresses
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it swaps 127.0.0.1 for an address that it probes for
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.server_port}",  # it still reports being disabled
        }
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        nodes = start(Path(__file__).with_name("two_nodes.py"), env=env, stdin=subprocess.PIPE, cwd=home)
        try:
            yield nodes.stdout.readline().strip(), env
        finally:
            finish(nodes)
            sink.shutdown()


@pytest.mark.slow
def test_runs_survive_a_workers_death_and_match_local_runs_and_a_search_runs_too(cluster, tmp_path):
    address, env = cluster
    assert address.startswith("127.0.0.1:")
    toy = {"type": "toy", "fault": "die", "at": 30, "once": str(tmp_path / "died")}
    config = toy_config(toy, {"type": "batched_dqn", "collect": {"n_sample": 40}}, 200)
    Path("toy.yaml").write_text(text.dump(config))
    command = ROOT / "entry" / "sweep_main.py", "-c", "toy.yaml", "-o", "s", "--seeds", "0-2", "--ray", address
    status, out, err = finish(start(*command, env=env))
    assert (status, out.count(": finished")) == (0, 3), err
    assert Path("died").exists()
    for seed in range(3):
        ding_ext.train(config, {"seed": seed}, f"local{seed}")
        assert same_weights(weights(f"s/seed_{seed}"), weights(f"local{seed}"))
        assert metrics(f"s/seed_{seed}")[0]["loss"] == metrics(f"local{seed}")[0]["loss"]
    assert Path("s/report.html").exists()

    effort = "--trials", 6, "--finalists", 1, "--repeats", 1, "--space", "policy.learn.learning_rate=log:1e-6..1e-1"
    command = ROOT / "entry" / "search_main.py", "-c", "toy.yaml", "-o", "t", "eval_every=40", "--ray", address
    status, out, err = finish(start(*command, *effort, env=env))
    assert (status, len(list(Path("t").glob("trials/*/result.json")))) == (0, 6), err
    assert ding_ext.train("t/best.yaml").status == "finished"


def test_it_never_starts_a_cluster():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in "local", "", f"127.0.0.1:{unused.getsockname()[1]}":
            with pytest.raises(ding_ext.ConfigError, match="cannot join a cluster"):
                connect(address)
