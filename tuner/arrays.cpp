#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/spot_check.h>

namespace gamut {
namespace {

std::vector<Array> inputs_at(const Function& function, const Bindings& shape, uint64_t seed, bool random_integers) {
  std::mt19937_64 random(seed);
  return map(function.inputs, [&](const Input& input) {
    Array array = random_array(input.declared.dtype, evaluate(input.declared.shape, shape), random);
    bool fills = !is_float(array.dtype()) && (!random_integers || input.sample == 0);
    for (int64_t i = 0; fills && i < array.size(); ++i) array.set(i, {input.sample});
    for (const Symbol& symbol : function.facts.symbols()) {
      if (symbol.source && symbol.source->input == input.name) {
        array.set(symbol.source->element, {shape.at(symbol.name)});
      }
    }
    return array;
  });
}

/// Gives the rest of the inputs.
std::span<const Array> load_state_from(std::span<const Array> inputs, Session& session) {
  size_t given = session.function().inputs.size();
  if (session.function().state.empty() || inputs.size() <= given) return inputs;
  session.set_state(views_of(inputs.subspan(given)));
  return inputs.first(given);
}

Array dense_copy(DType dtype, const DLTensor& tensor) {
  Array copy(dtype, {tensor.shape, tensor.shape + tensor.ndim});
  copy_tensor(tensor, views_of({&copy, 1})[0]);
  return copy;
}

}  // namespace

std::shared_ptr<const Model> load_image(const Image& image) {
  Descriptor file = memory_file();
  image.write([&](std::string_view bytes) {
    if (!file.write(bytes)) fail("cannot hold the compiled model in memory: {}", std::strerror(errno));
  });
  return Model::load(file.path());
}

std::vector<DLTensor> views_of(std::span<const Array> arrays) {
  return map(arrays, [](const Array& array) { return tensor_view(array.data(), array.dtype(), array.shape()); });
}

std::vector<Array> outputs_for(Session& session, std::span<const Array> inputs) {
  session.plan(views_of(inputs));
  size_t position = 0;
  return map(session.function().outputs, [&](const TensorInfo& output) {
    std::span<const int64_t> shape = session.output_shape(position++);
    if (output.computed) return Array();
    return Array(output.dtype, {shape.begin(), shape.end()});
  });
}

std::vector<Array> run(Session& session, std::span<const Array> inputs) {
  std::span<const Array> given = load_state_from(inputs, session);
  std::vector<Array> outputs = outputs_for(session, given);
  session.run(views_of(given), views_of(outputs));
  const FunctionInfo& function = session.function();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (function.outputs[i].computed) outputs[i] = dense_copy(function.outputs[i].dtype, session.result(i));
  }
  for (size_t i = 0; i < inputs.size() - given.size(); ++i) {
    outputs.push_back(dense_copy(function.state[i].output.dtype, session.state(i)));
  }
  return outputs;
}

Rehearsal::Rehearsal(Session& session, std::vector<Array> inputs) : session_(session), inputs_(std::move(inputs)) {
  std::span<const Array> given = load_state_from(inputs_, session);
  outputs_ = outputs_for(session, given);
  given_ = views_of(given);
  results_ = views_of(outputs_);
}

void Rehearsal::load_state() const { load_state_from(inputs_, session_); }

std::vector<Array> random_inputs(const Function& function, const Bindings& shape, uint64_t seed) {
  return inputs_at(function, shape, seed, true);
}

std::vector<Array> make_up_inputs(const Function& function, const Bindings& shape) {
  return inputs_at(function, shape, 0, false);
}

}  // namespace gamut
