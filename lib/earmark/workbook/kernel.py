"""A Jupyter kernel of the running environment, whose client cannot wait forever for a message."""

import os
from collections.abc import Callable
from queue import Empty
from typing import Any

from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from earmark.utils.progress import METADATA_KEY

POLL_SECONDS = 0.5
PROBE_SECONDS = 15.0
MAX_SOCKET_DIRECTORY_LENGTH = 80  # a Unix socket's whole path is limited to about 100 bytes
# Idle numerical threads would otherwise busy-wait on the core that another kernel needs.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "12"}


class LostReplyError(TimeoutError):
    """The kernel answered a later request, so the awaited reply will never come."""


class _ShellChannel(AsyncZMQSocketChannel):
    """Waits for a reply without a limit on a busy kernel, and without hanging on an idle one.

    ZeroMQ signals readiness once, and a send on the socket can consume that signal. nbclient sends while it awaits a
    reply whenever a cell has an Output widget, and the reply then stays unread. Polling anew finds it. A reply that is
    really lost is detected with a probe: a kernel answers in order, so the probe's reply must not come first.
    """

    async def get_msg(self, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]
        probe_ids: set[str] = set()
        elapsed_seconds = 0.0
        while timeout is None or elapsed_seconds <= timeout:
            try:
                message = await super().get_msg(POLL_SECONDS)
            except Empty:
                elapsed_seconds += POLL_SECONDS
                if elapsed_seconds >= PROBE_SECONDS * (len(probe_ids) + 1):
                    probe = self.session.msg("kernel_info_request")
                    self.send(probe)
                    probe_ids.add(probe["msg_id"])
                continue
            if message["parent_header"].get("msg_id") in probe_ids:
                raise LostReplyError("the kernel is idle, but its reply did not arrive")
            return message
        raise Empty


class Kernel(AsyncKernelManager):
    """A kernel to hand to papermill. `on_message` receives what the notebook passes to `send_to_runner`."""

    def __init__(self, socket_directory: str, on_message: Callable[[dict[str, str]], None]) -> None:
        # With no directories to search, "python3" can only be the running interpreter.
        super().__init__(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self._on_message = on_message
        self._client: Any = None
        if os.name == "posix" and len(socket_directory) < MAX_SOCKET_DIRECTORY_LENGTH:
            self.transport = "ipc"  # unlike TCP ports, socket files cannot be taken by another kernel
            self.ip = f"{socket_directory}/kernel"

    def start(self) -> None:
        """Start the kernel's process."""
        environment = _ENVIRONMENT | dict(os.environ)
        environment.pop("JPY_SESSION_NAME", None)  # it would name the notebook that launched this run
        run_sync(self.start_kernel)(env=environment, extra_arguments=["--HistoryManager.enabled=False"])

    def stop(self) -> None:
        """Kill the process, and close the connection that papermill leaves open to a kernel it was handed."""
        if self._client:
            self._client.stop_channels()
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)

    def client(self, **options: Any) -> Any:
        on_message = self._on_message

        class OutputChannel(AsyncZMQSocketChannel):
            """Diverts the messages for the runner, so that the notebook does not store them."""

            async def get_msg(self, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]
                message = await super().get_msg(timeout)
                while fields := message["content"].get("metadata", {}).get(METADATA_KEY):
                    on_message(fields)
                    message = await super().get_msg(timeout)
                return message

        self._client = super().client(shell_channel_class=_ShellChannel, iopub_channel_class=OutputChannel, **options)
        return self._client
