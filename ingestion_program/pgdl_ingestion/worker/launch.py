"""The worker's entry script: FOLDER REQUEST_FD REPLY_FD LIFELINE_FD."""

import atexit
import contextlib
import faulthandler
import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path


def fork_guardian(folder: Path, lifeline: int, others: "list[int]") -> None:
    """A second process ends the whole group when the parent goes, even if the submission hangs inside C code."""
    if os.getpgrp() == os.getpid() and os.fork() == 0:  # at a terminal, the group is the user's
        for end in others:
            os.close(end)
        os.read(lifeline, 1)  # returns when the parent's end closes, however the parent died
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def import_own_package() -> None:
    """By path: the folder that holds the package may be another interpreter's site-packages."""
    spec = importlib.util.spec_from_file_location("pgdl_ingestion", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    folder = Path(sys.argv[1])
    requests, replies, lifeline = map(int, sys.argv[2:])
    del sys.argv[1:]
    os.environ["PGDL_SCRATCH"] = str(folder)  # it is removed however the worker ends
    fork_guardian(folder, lifeline, [requests, replies])
    with contextlib.suppress(OSError):  # Linux only: when memory runs out, this process goes first
        Path("/proc/self/oom_score_adj").write_text("1000")

    stack = os.open(str(folder / "stack"), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=False)

    import_own_package()
    from pgdl_ingestion.worker.server import Server, exit_fast

    with open(requests) as reader, open(replies, "w") as writer:
        server = Server(folder / "submission")
        atexit.register(lambda: exit_fast(folder / "submission") if server.has_finished else None)
        server.serve(reader, writer)


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # a DataLoader's worker that was not forked has to import the dataset's class
    import_own_package()
