"""Writes the operators that ONNX defines as functions of others, as the bytes of a model, for a C++ array.

An operator's versions come oldest first, each with the opset that brought it as its overload.
"""

import sys
from pathlib import Path

import onnx

model = onnx.ModelProto()
for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: (schema.name, schema.since_version)):
    if schema.domain or not schema.has_function:  # type: ignore[attr-defined]
        continue
    function = model.functions.add()
    function.CopyFrom(schema.function_body)
    function.ClearField("doc_string")
    function.overload = str(schema.since_version)
    for _, attribute in sorted(schema.attributes.items()):
        if attribute.default_value.name:
            function.attribute_proto.append(attribute.default_value)
Path(sys.argv[1]).write_text(",".join(map(str, model.SerializeToString())) + "\n")
