"""Forks workers from one process that has imported TensorFlow. Each is a new process, and runs the real script."""

import multiprocessing
import os
import runpy
import subprocess
import sys
from multiprocessing.connection import Connection

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["numpy", "h5py", "tensorflow", "tf_keras", "scipy.stats"])


def popen(command, *, env, pass_fds, stdout, cwd, **options):
    """For `WorkerProcess`. What a fork could not imitate gets a new interpreter."""
    if command[0] != sys.executable or env["TF_USE_LEGACY_KERAS"] != "1":
        return subprocess.Popen(command, env=env, pass_fds=pass_fds, stdout=stdout, cwd=cwd, **options)
    streams = [stdout.fileno()] * 2 if stdout else [1, 2]
    return _Fork((command, env, cwd or os.getcwd(), options["start_new_session"]), [*streams, *pass_fds])


class _Fork:
    """What `WorkerProcess` uses of a Popen."""

    def __init__(self, start, descriptors):
        copies = [Connection(os.dup(descriptor)) for descriptor in descriptors]  # these travel to a child
        self._process = _CONTEXT.Process(target=_become_worker, args=(*start, *copies))
        self._process.start()
        self.pid = self._process.pid
        for copy in copies:
            copy.close()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def _become_worker(command, variables, folder, has_own_session, out, errors, *pipes):
    if has_own_session:
        os.setsid()
    sys.dont_write_bytecode = "B" in command[1]
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    os.dup2(out.fileno(), 1)
    os.dup2(errors.fileno(), 2)
    sys.argv = [*command[2:4], *(str(os.dup(pipe.fileno())) for pipe in pipes)]
    for pipe in pipes:
        pipe.close()
    runpy.run_path(sys.argv[0], run_name="__main__")
