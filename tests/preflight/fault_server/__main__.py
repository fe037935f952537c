import argparse
import contextlib
import threading

from tests.preflight.fault_server import SWITCHES, fault_server

parser = argparse.ArgumentParser(description="Serve a route with these switches on 127.0.0.1.")
parser.add_argument("switches", nargs="*", metavar="SWITCH", help=", ".join(SWITCHES))
names = parser.parse_args().switches
if unknown := set(names) - set(SWITCHES):
    parser.error(f"no such switch: {', '.join(unknown)}")
with fault_server(*names) as server, contextlib.suppress(KeyboardInterrupt):
    print(server.url, flush=True)
    threading.Event().wait()
