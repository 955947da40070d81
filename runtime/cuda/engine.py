"""A TensorRT engine bound to its buffers, with one execution context for each batch size."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import BackendError
from .driver import Buffer, Stream
from .library import Library

# Smallest, tuned and largest batch of each optimization profile. One target has kernels tuned for it alone.
PROFILES = ((1, 1, 1), (2, 4, 16))
MAX_BATCH = PROFILES[-1][-1]
BATCH_SIZES = (1, 2, 4, 8, MAX_BATCH)


def padded_batch(count: int) -> int:
    return next(size for size in BATCH_SIZES if size >= count)


class Engine:
    """A deserialized engine. Its contexts keep their shapes, since a change would spoil captured CUDA graphs."""

    def __init__(
        self, library: Library, plan: bytes, stream: Stream, inputs: Mapping[str, Buffer], output: Buffer
    ) -> None:
        self._library, self._stream = library, stream
        self._contexts: dict[int, Any] = {}
        self._runtime = self._engine = None
        stream.owned.callback(self._release)
        self._runtime = library.start("Runtime")
        self._engine = engine = library.checked(
            self._runtime.deserialize_cuda_engine(plan), "load the engine"
        )
        # The contexts take turns on one stream, so they can share their working memory.
        scratch = stream.allocate(engine.device_memory_size_v2), engine.device_memory_size_v2
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        buffers = {name: inputs.get(name, output) for name in names}
        for batch in BATCH_SIZES:  # since TensorRT 10, contexts may share a profile
            self._contexts[batch] = self._create_context(engine, batch, scratch, buffers, list(inputs))
            self.enqueue(batch)  # the first run sets up what cannot be captured
        stream.wait()

    def enqueue(self, batch: int) -> None:
        self._library.checked(self._contexts[batch].execute_async_v3(self._stream.handle), "run the engine")

    def _create_context(
        self,
        engine: Any,
        batch: int,
        scratch: tuple[int, int],
        buffers: Mapping[str, Buffer],
        inputs: Sequence[str],
    ) -> Any:
        checked, strategies = self._library.checked, self._library.trt.ExecutionContextAllocationStrategy
        context = checked(engine.create_execution_context(strategies.USER_MANAGED), "create a context")
        profile = next(index for index, (*_, largest) in enumerate(PROFILES) if batch <= largest)
        checked(context.set_optimization_profile_async(profile, self._stream.handle), "select a profile")
        context.set_device_memory(*scratch)
        for name in inputs:
            checked(
                context.set_input_shape(name, buffers[name].host[:batch].shape), f"set the shape of {name}"
            )
        for name, buffer in buffers.items():
            # TensorRT reads and writes raw memory, whatever its size.
            found = tuple(context.get_tensor_shape(name)), engine.get_tensor_dtype(name).itemsize
            wanted = buffer.host[:batch].shape, buffer.host.itemsize
            if found != wanted:
                raise BackendError(f"the engine's {name} has shape and item size {found}; expected {wanted}")
            checked(context.set_tensor_address(name, buffer.device), f"bind {name}")
        return context

    def _release(self) -> None:
        """The bindings free an object with its last reference, and TensorRT requires this order."""
        self._contexts.clear()
        self._engine = None
        self._runtime = None
