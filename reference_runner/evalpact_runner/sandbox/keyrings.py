"""A seccomp filter against the kernel's keyrings, which hold secrets that no namespace hides."""

import errno
import platform
import struct

from evalpact_runner.sandbox.jobs import NotStarted

# By machine: its AUDIT_ARCH, and the number of add_key, which request_key and keyctl follow.
MACHINES = {
    "x86_64": (0xC000003E, 248),
    "aarch64": (0xC00000B7, 217),
    "riscv64": (0xC00000F3, 217),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_X32 = 0x40000000


def seccomp_filter() -> bytes:
    """Classic BPF, as `bwrap --seccomp` reads it. Other ABIs have other numbers, so are denied."""
    if platform.machine() not in MACHINES:
        raise NotStarted(f"the sandbox runs on {', '.join(MACHINES)}, not {platform.machine()}")
    arch, add_key = MACHINES[platform.machine()]
    program = [  # Operation, steps skipped if true, steps skipped if false, operand.
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 4, arch),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 2, 0, _X32),
        (_IF_AT_LEAST, 2, 0, add_key + 3),
        (_IF_AT_LEAST, 0, 1, add_key),
        (_RETURN, 0, 0, _DENY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("=HBBI", *step) for step in program)
