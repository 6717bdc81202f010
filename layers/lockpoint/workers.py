"""What every worker process does when it starts."""

import multiprocessing
import os
import signal
import threading


def end_with_parent() -> None:
    """Stop quietly on Ctrl-C, which the parent reports, and as soon as the parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
