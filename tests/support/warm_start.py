"""Starting a Python program many times, when its imports take seconds.

One process does the imports, and forks for each start. Run as a script, this file asks it for a
fork, lends that its own streams and variables, and waits for it to end.
"""

import contextlib
import json
import os
import runpy
import signal
import socket
import sys


@contextlib.contextmanager
def warm_start(program):
    """Yield a command that runs `program` in a new process. It must end with its input."""
    import subprocess
    import tempfile

    folder = tempfile.TemporaryDirectory()  # A test's own folder may be too long for an address.
    address = f"{folder.name}/socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno()), str(program)]
        # Pipes, like those that a fork is lent, since Python notes at its start what can seek.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        parent = subprocess.Popen(command, pass_fds=[listener.fileno()], **pipes)
    try:
        yield [sys.executable, "-S", "-I", __file__, address]
    finally:
        parent.kill()
        parent.communicate()
        folder.cleanup()


def serve(listener, program):
    import ast

    with open(program, encoding="utf-8") as file:  # noqa: PTH123
        body = ast.parse(file.read()).body
    imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), program, "exec"), {})
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                try:
                    variables, streams, *_ = socket.recv_fds(line, 2**16, 3)
                    for number, stream in enumerate(streams):
                        os.dup2(stream, number)
                    os.environ.clear()
                    os.environ.update(json.loads(variables))
                    runpy.run_path(program, run_name="__main__")
                finally:
                    os._exit(0)


def borrow(address):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        socket.send_fds(line, [json.dumps(dict(os.environ)).encode()], [0, 1, 2])
        line.recv(1)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
    else:
        borrow(sys.argv[1])
