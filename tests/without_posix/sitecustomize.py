"""On PYTHONPATH, makes every Python process look to ding_ext as it would on Windows.

Other libraries keep what they had, since they go by `sys.platform`. A fork fails for all.
"""

import multiprocessing
import os
import signal
import sys
import time
import types

POSIX_MODULES = {"fcntl", "resource", "pwd", "grp", "termios", "pty"}
POSIX_NAMES = {
    os: "fork setpgrp setsid killpg getpgid getuid geteuid nice wait uname getloadavg sysconf pread pwrite fchmod "
    "register_at_fork sched_getaffinity sched_setaffinity O_TMPFILE O_DIRECTORY O_NOFOLLOW O_NONBLOCK",
    signal: "SIGHUP SIGKILL SIGALRM SIGUSR1 SIGPIPE SIGQUIT SIGCHLD alarm setitimer pthread_kill pthread_sigmask",
    time: "clock_gettime tzset",
}


def is_ours(namespace):
    return namespace.get("__name__", "").startswith("ding_ext")


class WithoutPosix(types.ModuleType):
    def __getattribute__(self, name):
        if name in hidden[self] and is_ours(sys._getframe(1).f_globals):
            raise AttributeError(f"{name} is POSIX only")
        return super().__getattribute__(name)


def audit(event, arguments):
    if event == "os.fork":
        raise OSError("fork is POSIX only")
    if event == "os.link" and arguments[2] != -1:
        raise NotImplementedError("src_dir_fd is POSIX only")


def import_without_posix(name, globals=None, *rest, plain_import=__import__, **options):
    if name in POSIX_MODULES and is_ours(globals or {}):
        raise ModuleNotFoundError(f"{name} is POSIX only")
    return plain_import(name, globals, *rest, **options)


hidden = {module: set(names.split()) for module, names in POSIX_NAMES.items()}
for module in hidden:
    module.__class__ = WithoutPosix
sys.modules["builtins"].__import__ = import_without_posix
sys.addaudithook(audit)
multiprocessing.set_start_method("spawn")
