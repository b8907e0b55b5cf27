#include <gamut/runtime/gamut.h>
#include <gamut/runtime/session.h>
#include <gamut/support/format.h>

struct GamutModel {
  std::shared_ptr<const gamut::Model> model;
};

struct GamutSession {
  gamut::Session session;
};

namespace {

using namespace gamut;

thread_local std::string last_error;

/// No exception may cross into C.
template <class Step>
int guarded(Step step) {
  try {
    step();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return 1;
  }
}

template <class T>
T& given(T* pointer, std::string_view name) {
  if (!pointer) fail("{} is NULL", name);
  return *pointer;
}

template <class T>
const T& item(const std::vector<T>& items, size_t index, std::string_view kind) {
  if (index >= items.size()) fail("there is no {} {}: there are {}", kind, index, items.size());
  return items[index];
}

const FunctionInfo& function_of(const GamutSession* session) { return given(session, "session").session.function(); }

GamutTensorInfo describe(const TensorInfo& tensor) {
  return {tensor.name.c_str(), to_dlpack(tensor.dtype), static_cast<int>(tensor.axes.size())};
}

}  // namespace

const char* gamut_last_error() { return last_error.c_str(); }

GamutModel* gamut_model_load(const char* path) {
  GamutModel* model = nullptr;
  guarded([&] { model = new GamutModel{Model::load(&given(path, "path"))}; });
  return model;
}

void gamut_model_free(GamutModel* model) { delete model; }

GamutSession* gamut_session_create(const GamutModel* model, const char* function, int threads) {
  GamutSession* session = nullptr;
  guarded(
      [&] { session = new GamutSession{Session(given(model, "model").model, {threads, function ? function : ""})}; });
  return session;
}

void gamut_session_free(GamutSession* session) { delete session; }

int gamut_session_reset(GamutSession* session) {
  return guarded([&] { given(session, "session").session.reset(); });
}

int gamut_session_truncate(GamutSession* session, const char* dim, int64_t size) {
  return guarded([&] { given(session, "session").session.truncate(std::array{NamedSize{&given(dim, "dim"), size}}); });
}

GamutSession* gamut_session_copy(const GamutSession* session) {
  GamutSession* copy = nullptr;
  guarded([&] { copy = new GamutSession{given(session, "session").session.copy()}; });
  return copy;
}

int gamut_state_size(const GamutSession* session, const char* dim, int64_t* size) {
  return guarded([&] { given(size, "size") = given(session, "session").session.state_size(&given(dim, "dim")); });
}

size_t gamut_input_count(const GamutSession* session) { return session ? function_of(session).inputs.size() : 0; }
size_t gamut_output_count(const GamutSession* session) { return session ? function_of(session).outputs.size() : 0; }

int gamut_input_info(const GamutSession* session, size_t input, GamutTensorInfo* info) {
  return guarded([&] { given(info, "info") = describe(item(function_of(session).inputs, input, "input")); });
}

int gamut_output_info(const GamutSession* session, size_t output, GamutTensorInfo* info) {
  return guarded([&] { given(info, "info") = describe(item(function_of(session).outputs, output, "output")); });
}

int gamut_input_range(const GamutSession* session, size_t input, size_t axis, GamutRange* range) {
  return guarded([&] {
    const FunctionInfo& function = function_of(session);
    const AxisInfo& about = item(item(function.inputs, input, "input").axes, axis, "axis");
    const DimInfo* dim = about.dim < 0 ? nullptr : &function.dims[about.dim];
    given(range, "range") = dim ? GamutRange{dim->name.c_str(), dim->min, dim->opt, dim->max}
                                : GamutRange{"", about.size, about.size, about.size};
  });
}

int gamut_plan(GamutSession* session, const DLTensor* inputs, size_t input_count, DLTensor* outputs,
               size_t output_count, int64_t* arena_bytes) {
  return guarded([&] {
    const std::vector<TensorInfo>& results = function_of(session).outputs;
    if (output_count != results.size()) fail("the model has {} outputs, not {}", results.size(), output_count);
    session->session.plan({inputs, input_count});
    for (size_t i = 0; i < output_count; ++i) {
      outputs[i] = tensor_view(nullptr, results[i].dtype, session->session.output_shape(i));
    }
    if (arena_bytes) *arena_bytes = session->session.arena_bytes();
  });
}

int gamut_run(GamutSession* session, const DLTensor* inputs, size_t input_count, const DLTensor* outputs,
              size_t output_count) {
  return guarded([&] { given(session, "session").session.run({inputs, input_count}, {outputs, output_count}); });
}

int gamut_result(const GamutSession* session, size_t output, DLTensor* result) {
  return guarded([&] {
    item(function_of(session).outputs, output, "output");
    given(result, "result") = session->session.result(output);
  });
}
