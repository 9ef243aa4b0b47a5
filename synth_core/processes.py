"""Worker processes that end with their parent."""

import os
import signal
import threading
import time

_POLL_S = 0.2


def end_with_parent(parent_id: int) -> None:
    """Make this process end when its parent does, even by a kill. The parent alone answers Ctrl-C."""

    def watch() -> None:
        while os.getppid() == parent_id:
            time.sleep(_POLL_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
