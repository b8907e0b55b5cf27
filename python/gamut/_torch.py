"""Models from PyTorch, which is imported only when one is asked for."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gamut._runtime import Error

if TYPE_CHECKING:
    import onnx

_LARGEST = 2**31 - 1


def _dims_in(shapes: Any) -> Iterator[Any]:
    if isinstance(shapes, Mapping | list | tuple):
        for part in shapes.values() if isinstance(shapes, Mapping) else shapes:
            yield from _dims_in(part)
    elif hasattr(shapes, "__name__") and hasattr(shapes, "max"):
        yield shapes


def _range_text(low: Any, high: Any) -> str:
    """A min of 0 is torch's default, and is left for the graph to narrow."""
    return f"{int(low) if low > 0 else ''}:{int(high) if high <= _LARGEST else ''}"


def from_torch(module: Any, example_inputs: Any, dynamic_shapes: Any = None, **options: Any) -> "onnx.ModelProto":
    """Exports a `torch.nn.Module` to ONNX, with the min and max of each `torch.export.Dim` as that dim's range.

    The result suits `tune`, `compile`, `inspect` and `InferenceSession`, and keeps its ranges when it is saved.
    `example_inputs` is a tensor, a tuple of arguments or a dict of keywords. `options` go to `torch.onnx.export`.
    """
    try:
        import onnxscript  # noqa: F401  # torch's exporter needs it
        import torch
    except ImportError as error:
        raise Error(f"from_torch needs PyTorch's exporter: pip install torch onnxscript ({error})") from error

    if isinstance(example_inputs, Mapping):
        example_inputs, options["kwargs"] = (), dict(example_inputs)
    arguments = tuple(example_inputs) if isinstance(example_inputs, list | tuple) else (example_inputs,)
    try:
        program = torch.onnx.export(
            module, arguments, dynamic_shapes=dynamic_shapes, **{"dynamo": True, "verbose": False} | options
        )
    except torch.onnx.OnnxExporterError as error:
        raise Error(f"PyTorch cannot export the module: {error}") from error
    model: onnx.ModelProto = program.model_proto
    # Dim.AUTO and Dim.DYNAMIC leave a dim torch's own name, and a min of 2 that stands for none.
    ranges = {
        str(symbol): _range_text(bounds.lower if bounds.lower > 2 else 0, bounds.upper)
        for symbol, bounds in program.exported_program.range_constraints.items()
    }
    ranges |= {dim.__name__: _range_text(dim.min, dim.max) for dim in _dims_in(dynamic_shapes)}
    named = {dim.dim_param for tensor in model.graph.input for dim in tensor.type.tensor_type.shape.dim}
    for name in sorted(ranges.keys() & named):
        model.metadata_props.add(key=f"gamut.dim.{name}", value=ranges[name])
    return model
