"""ONNX Runtime's OrtValue and IOBinding, for the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gamut._runtime import Error

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"gamut runs on the CPU, so it cannot use memory on '{device_type}'")


def _dtype(element_type: "DTypeLike | int") -> Any:
    import numpy
    import onnx

    return numpy.dtype(
        onnx.helper.tensor_dtype_to_np_dtype(element_type) if isinstance(element_type, int) else element_type
    )


def _array_at(address: int, element_type: "DTypeLike | int", shape: Sequence[int]) -> "NDArray[Any]":
    import numpy

    dtype = _dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return numpy.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    """A tensor that shares its memory with a NumPy array."""

    def __init__(self, array: "NDArray[Any]") -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: "NDArray[Any]", device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: "DTypeLike | int", device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        import numpy

        return cls.ortvalue_from_numpy(numpy.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> "NDArray[Any]":
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, np_arr: "NDArray[Any]") -> None:
        self._array[...] = np_arr


class IOBinding:
    """Inputs and outputs for `InferenceSession.run_with_iobinding`. Memory that is bound by address must outlive it."""

    def __init__(self) -> None:
        self.inputs: dict[str, NDArray[Any]] = {}
        self.outputs: dict[str, NDArray[Any] | None] = {}
        """None has gamut provide the memory."""
        self.results: list[NDArray[Any]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: "NDArray[Any]") -> None:
        self.inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: "DTypeLike | int",
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: "DTypeLike | int | None" = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self.outputs[name] = None
        elif element_type is None or shape is None:
            raise Error(f"output '{name}' is bound to an address, so it needs an element_type and a shape")
        else:
            self.outputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.outputs[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(array) for array in self.results]

    def copy_outputs_to_cpu(self) -> "list[NDArray[Any]]":
        return [array.copy() for array in self.results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self.results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    def synchronize_outputs(self) -> None:
        """The CPU's memory is always up to date."""
