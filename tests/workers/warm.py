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
    if command[0] != sys.executable or env["TF_USE_LEGACY_KERAS"] != "1" or stdout is None:
        return subprocess.Popen(command, env=env, pass_fds=pass_fds, stdout=stdout, cwd=cwd, **options)
    return _Fork(command[2:4], env, cwd or os.getcwd(), [stdout.fileno(), *pass_fds])


class _Fork:
    """What `WorkerProcess` uses of a Popen."""

    def __init__(self, script_and_folder, variables, folder, descriptors):
        copies = [Connection(os.dup(descriptor)) for descriptor in descriptors]  # these travel to a child
        self._process = _CONTEXT.Process(target=_become_worker, args=(script_and_folder, variables, folder, *copies))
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


def _become_worker(script_and_folder, variables, folder, log, *pipes):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log.fileno(), stream.fileno())
    sys.argv = [*script_and_folder, *(str(os.dup(pipe.fileno())) for pipe in pipes)]
    for pipe in pipes:
        pipe.close()
    runpy.run_path(sys.argv[0], run_name="__main__")
