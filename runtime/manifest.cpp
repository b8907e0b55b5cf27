#include <gamut/runtime/manifest.h>
#include <gamut/support/format.h>

#include <nlohmann/json.hpp>

namespace gamut {

void to_json(nlohmann::json& json, DType dtype) { json = to_string(dtype); }  // NOLINT(misc-use-internal-linkage): ADL

void from_json(const nlohmann::json& json, DType& dtype) {  // NOLINT(misc-use-internal-linkage): ADL
  std::optional<DType> named = dtype_named(json.get<std::string>());
  if (!named) fail("its manifest names the unknown type {}", json.dump());
  dtype = *named;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DimInfo, name, min, opt, max, input, position, is_value, computed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AxisInfo, size, dim, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorInfo, name, dtype, axes, computed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateInfo, input, output, first, append_axis, capacity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FailureInfo, message, dims)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallInfo, kernel, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionInfo, name, dims, inputs, outputs, state, failures, calls, max_buffer_bytes,
                                   max_scratch_bytes_per_thread, cells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, gamut_version, isa, functions, notes)

std::string encode(const Manifest& manifest) {
  return nlohmann::json(manifest).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Manifest decode_manifest(std::string_view json) try {
  return nlohmann::json::parse(json).get<Manifest>();
} catch (const nlohmann::json::exception& error) {
  fail("its manifest is damaged: {}", error.what());
}

std::string type_text(const TensorInfo& tensor) {
  return fmt::format("{}[{}]", tensor.dtype, join(tensor.axes, ", ", &AxisInfo::text));
}

}  // namespace gamut
