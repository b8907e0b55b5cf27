"""Stands in for ONNX Runtime's Python interface. `onnx` is imported only once a session is made."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from gamut import _build, _cache, _flags
from gamut._binding import IOBinding, OrtValue
from gamut._runtime import Error, Session

if TYPE_CHECKING:
    import onnx
    from numpy.typing import NDArray

_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """`intra_op_num_threads` and the free dimension overrides take effect. Any other setting is kept and ignored."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    log_severity_level: int = -1
    pinned_dims: dict[str, int] = field(default_factory=dict)
    config_entries: dict[str, str] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.pinned_dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self.pinned_dims[f"@{denotation.lower()}"] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self.config_entries[key]


class RunOptions:
    """Its settings are kept and ignored."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """gamut writes no log of its calls."""


def _read(model: _build.Model) -> "tuple[bytes, onnx.ModelProto]":
    import onnx
    from google.protobuf.message import DecodeError

    contents = _build.contents_of(model)
    try:
        contents = Path(model).read_bytes() if contents is None else contents  # type: ignore[arg-type]
        return contents, onnx.load_model_from_string(contents)
    except OSError as error:
        raise Error(f"cannot read {model!s}: {error.strerror}") from error
    except DecodeError as error:
        _build.inspect(model)  # its message says more
        raise Error("InferenceSession takes an ONNX model; open a .gamut file with gamut.load") from error


def _data_files(message: Any) -> Iterator[str]:
    """Of the tensors at any depth."""
    if hasattr(message, "external_data"):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _data_files(part)


def _pinned(graph: "onnx.GraphProto", overrides: Mapping[str, int]) -> dict[str, int]:
    """As in ONNX Runtime, an override that matches no input's axis does nothing."""
    return {
        f"{value.name}[{axis}]": overrides[key]
        for value in graph.input
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        for key in (dim.dim_param, f"@{dim.denotation.lower()}")
        if key in overrides
    }


def _describe(value: "onnx.ValueInfoProto", compiled: Sequence[int | str]) -> NodeArg:
    """With the sizes that gamut knows, and otherwise the file's own names."""
    import onnx

    tensor = value.type.tensor_type
    names = [dim.dim_param or None for dim in tensor.shape.dim]
    shape = [size if isinstance(size, int) else dict(enumerate(names)).get(axis) for axis, size in enumerate(compiled)]
    return NodeArg(value.name, f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})", shape)


class InferenceSession:
    """Compiles an ONNX model, or finds it in the user's cache folder, and runs it as ONNX Runtime's class would.

    `log` names a tuning log, and the other keywords are those of `gamut.compile`.
    """

    session: Session
    """gamut's own session, for its state and the like."""

    def __init__(
        self,
        path_or_bytes: _build.Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, object]]] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        log: _flags.Path | None = None,
        **flags: Unpack[_flags.Flags],
    ) -> None:
        self._options = sess_options or SessionOptions()
        self.set_providers(providers)
        contents, proto = _read(path_or_bytes)
        graph = proto.graph
        _flags.spell(flags)  # says if one has the wrong form
        flags["dims"] = {**(flags.get("dims") or {}), **_pinned(graph, self._options.pinned_dims)}
        threads = flags["threads"] = flags.get("threads") or self._options.intra_op_num_threads
        sources: list[bytes | Path] = [contents]
        if isinstance(path_or_bytes, str | os.PathLike):
            file = Path(path_or_bytes)
            sources = [file, *(file.parent / name for name in sorted({*_data_files(proto)}))]
        self.session = _cache.load(
            [*sources, *([Path(log)] if log else [])],
            _flags.spell(flags),
            threads,
            lambda output: _build.compile(path_or_bytes, output, log=log, **flags),
        )
        inputs, outputs = self.session.inputs, self.session.outputs
        self._inputs = [_describe(one, inputs[one.name][1]) for one in graph.input if one.name in inputs]
        self._outputs = [_describe(one, outputs[one.name][1]) for one in graph.output if one.name in outputs]
        self._element_types = {one.name: one.type.tensor_type.elem_type for one in graph.input}
        self._metadata = ModelMetadata(
            proto.producer_name,
            graph.name,
            proto.domain,
            proto.doc_string,
            graph.doc_string,
            proto.model_version if proto.HasField("model_version") else 2**63 - 1,
            {entry.key: entry.value for entry in proto.metadata_props},
        )

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> "list[NDArray[Any]]":
        """Gives the outputs of these names, or all of them."""
        self._check_outputs(output_names or [])
        results = self.session.run({name: self._as_array(name, value) for name, value in input_feed.items()})
        return [results[name] for name in output_names or results]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values)]

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        self._check_outputs(list(iobinding.outputs))
        bound = {name: array for name, array in iobinding.outputs.items() if array is not None}
        results = self.session.run(iobinding.inputs, out=bound)
        iobinding.results = [results[name] for name in iobinding.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None are, since gamut takes every initializer for a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, object]]] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        for provider in providers or []:
            if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
                warnings.warn(f"gamut has no {name}, and runs on the CPU", stacklevel=3)

    def traffic(self) -> list[dict[str, int]]:
        """The shapes of the calls so far, the commonest first, for `tune(at=...)`."""
        return self.session.traffic()

    def _check_outputs(self, names: Sequence[str]) -> None:
        known = [output.name for output in self._outputs] if names else []
        if unknown := [name for name in names if name not in known]:
            raise Error(f"there is no output '{unknown[0]}'; the outputs are: {', '.join(known)}")

    def _as_array(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value.numpy()
        if not isinstance(value, list) or name not in self._element_types:
            return value
        import numpy
        import onnx

        return numpy.array(value, onnx.helper.tensor_dtype_to_np_dtype(self._element_types[name]))
