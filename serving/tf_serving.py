"""TF Serving itself, where it is installed."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..core.errors import MiaiError, UserError
from ..core.scratch import scratch_folder
from .client import GrpcClient

PROGRAM = "tensorflow_model_server"
START_SECONDS = 120


@contextmanager
def served_by_tf_serving(model: Path) -> Iterator[GrpcClient]:
    """Starts it on this one model, and on a private socket, because its ports listen on every interface."""
    with scratch_folder() as scratch:
        versions, socket, log = scratch / "model", scratch / "socket", scratch / "log"
        versions.mkdir()
        (versions / "1").symlink_to(model.resolve())
        command = [PROGRAM, "--port=0", f"--grpc_socket_path={socket}", "--max_num_load_retries=0"]
        command += ["--model_name=model", f"--model_base_path={versions}"]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                with closing(_connect(process, socket, log)) as client:
                    yield client
            finally:
                process.kill()


def _connect(process: subprocess.Popen[bytes], socket: Path, log: Path) -> GrpcClient:
    """It opens its socket once the model is loaded and warm, and exits if that fails."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if socket.exists():
                return GrpcClient(f"unix:{socket}", "model")
        except UserError:
            pass
        time.sleep(0.05)
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise MiaiError(f"{PROGRAM} does not serve it: {last_line}")
