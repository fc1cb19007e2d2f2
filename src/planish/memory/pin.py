"""A caller's host array, page-locked in place."""

from typing import Any

from planish.memory.allocation.blocks import Closing, ForeignBlock, Lease
from planish.memory.array import Array
from planish.memory.creation import upload_async
from planish.memory.cuda.streams import Stream, as_stream
from planish.memory.interop.foreign import as_view
from planish.memory.transfer.asynchronous import Transfer, copy_async, download_async
from planish.memory.transfer.pinning import pin_view


class Pin(Closing):
    """A caller's host array, page-locked in place until `close` or the end of a `with` block.

    Meanwhile every transfer of that memory goes straight over the link. `array` is a view of it, of the
    pinned kind, on `stream`: a private one unless another is given. Closing waits for that stream.
    """

    def __init__(self, array: Any, *, device: int | None = None, stream: Any = None) -> None:
        host = as_view(array, None)
        if host.kind == "device":
            raise TypeError("only host memory can be pinned; this array is on a device")
        self.stream = Stream(device) if stream is None else as_stream(stream, device)
        lease = Lease(host._open())
        self._hold = pin_view(host, self.stream)
        if host.stream:
            self.stream.wait(host.stream)
        self._block = ForeignBlock(host.address, (self._hold, lease), "pinned", self.stream)
        self._block.one_registration = host._block.one_registration and not self._hold.boundaries()
        layout = host.address, host.shape, host._strides, host.dtype
        self.array = Array._of(self._block, *layout, self.stream, host.readonly)

    def upload(self, target: Any = None) -> Transfer:
        """Start copying the pinned array to `target`, or to a new device array on this stream."""
        if target is None:
            return upload_async(self.array, stream=self.stream)
        return copy_async(self.array, target, stream=self.stream)

    def download(self, source: Any) -> Transfer:
        """Start copying `source` into the pinned array. The transfer's `wait` gives NumPy's view of it."""
        return download_async(as_view(source, self.stream), self.array, stream=self.stream)

    def wait(self) -> None:
        """Block until every transfer of `array` is over."""
        for stream in self._block.streams():
            stream.synchronize()

    def close(self) -> None:
        """Wait, and unpin. Closing twice is harmless."""
        self.wait()
        self._block.closed = "the array is no longer pinned; use the original array"
        self._hold.release()
        if not self._block.leases:
            self._block.owner = None
