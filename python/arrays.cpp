#include <gamut/support/format.h>

#include <numeric>

#include "arrays.h"

namespace gamut {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// NumPy has no bf16 of its own, and cannot export this one, so such arrays cross as their bits.
nb::object numpy_bfloat16() { return nb::module_::import_("ml_dtypes").attr("bfloat16"); }

/// Nothing unless `value` is a `Wanted` as it stands, and is aligned.
template <class Wanted>
std::optional<DenseArray> in_place(DType dtype, nb::handle value) {
  if (dtype == DType::bf16 && nb::getattr(value, "dtype", nb::none()).equal(numpy_bfloat16())) {
    return in_place<Wanted>(DType::u16, value.attr("view")("uint16")).transform([](DenseArray bits) {
      std::vector<size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
      DLDataType type = to_dlpack(DType::bf16);
      return DenseArray(bits.data(), shape.size(), shape.data(), bits.cast(), nullptr,
                        {type.code, type.bits, type.lanes});
    });
  }
  Wanted array;
  bool suits = nb::try_cast(value, array, false) &&
               reinterpret_cast<uintptr_t>(array.data()) % std::max<size_t>(array.itemsize(), 1) == 0;
  return suits ? std::optional(DenseArray(array)) : std::nullopt;
}

/// What an array owns. It may outlive its session.
struct Loan {
  OutputMemory::Block block;
  std::weak_ptr<OutputMemory> lender;

  static void end(void* pointer) noexcept {
    std::unique_ptr<Loan> loan(static_cast<Loan*>(pointer));
    if (auto lender = loan->lender.lock()) lender->give_back(std::move(loan->block));
  }
};

}  // namespace

DenseArray input_array(const TensorInfo& input, nb::handle value) {
  if (std::optional<DenseArray> array = in_place<DenseArray>(input.dtype, value)) return *array;
  try {
    nb::module_ numpy = nb::module_::import_("numpy");
    bool is_foreign = nb::hasattr(value, "__dlpack__") && !nb::isinstance(value, numpy.attr("ndarray"));
    nb::object copy = numpy.attr("require")(is_foreign ? numpy.attr("from_dlpack")(value) : nb::borrow(value),
                                            "requirements"_a = "CAE");
    if (std::optional<DenseArray> array = in_place<DenseArray>(input.dtype, copy)) return *array;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  fail("input '{}' must be an array of {}, in the CPU's memory and its byte order", input.name, input.dtype);
}

DenseArray output_array(const TensorInfo& output, nb::handle value) {
  if (output.computed) fail("the shape of output '{}' depends on the data, so it cannot be in `out`", output.name);
  if (auto array = in_place<nb::ndarray<nb::c_contig, nb::device::cpu>>(output.dtype, value)) return *array;
  fail("output '{}' must go in a writable, contiguous array of {}", output.name, output.dtype);
}

DLTensor view_of(const DenseArray& array) {
  DLTensor view = tensor_view(array.data(), f32, {array.shape_ptr(), array.ndim()});
  view.dtype = {array.dtype().code, array.dtype().bits, array.dtype().lanes};
  return view;
}

std::pair<nb::object, std::span<char>> new_array(const TensorInfo& output, std::span<const int64_t> shape,
                                                 const std::shared_ptr<OutputMemory>& memory) {
  std::vector<size_t> extents(shape.begin(), shape.end());
  size_t bytes =
      std::accumulate(extents.begin(), extents.end(), static_cast<size_t>(byte_size(output.dtype)), std::multiplies());
  OutputMemory::Block block = memory->take(bytes);
  char* data = block.data.get();
  if (!data) fail("out of memory for the {} bytes of output '{}'", bytes, output.name);
  nb::capsule owner(new Loan{std::move(block), memory}, Loan::end);
  DLDataType dtype = to_dlpack(output.dtype == DType::bf16 ? DType::u16 : output.dtype);
  nb::object array = nb::ndarray<nb::numpy>(data, extents.size(), extents.data(), owner, nullptr,
                                            {dtype.code, dtype.bits, dtype.lanes})
                         .cast();
  if (output.dtype == DType::bf16) array = array.attr("view")(numpy_bfloat16());
  return {array, {data, bytes}};
}

}  // namespace gamut
