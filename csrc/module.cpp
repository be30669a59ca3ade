// The Python module. It links no libtorch: it asks tensors for their layout through their public Python interface.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/instruction_sets.h"
#include "cuda/backend.h"
#include "evaluator.h"

namespace py = pybind11;
using namespace py::literals;
using namespace ssim;

namespace {

constexpr int INTERFACE_VERSION = 4;

// These live as long as the process, so that no destructor runs after Python has ended.
py::handle interned(const char* text) { return PyUnicode_InternFromString(text); }
py::handle from_torch(const char* name) { return py::object(py::module_::import("torch").attr(name)).release(); }

// Looked up once, since at the paper's image size the host's work is most of a call.
struct Torch {
  py::handle dtypes[7] = {from_torch("float32"), from_torch("float16"), from_torch("bfloat16"), from_torch("uint8"),
                          from_torch("uint16"),  from_torch("float64"), from_torch("bool")};  // in Dtype's order
  py::handle empty = from_torch("empty"), empty_like = from_torch("empty_like");
  py::handle dtype = interned("dtype"), device = interned("device"), shape = interned("shape");
  py::handle stride = interned("stride"), is_cpu = interned("is_cpu"), is_cuda = interned("is_cuda");
  py::handle get_device = interned("get_device"), is_neg = interned("is_neg"), data_ptr = interned("data_ptr");
  py::handle storage = interned("untyped_storage"), nbytes = interned("nbytes"), offset = interned("storage_offset");
  py::handle dtype_and_device = py::make_tuple(dtype, device).release();
};

const Torch* torch;

py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object call_method(py::handle object, py::handle name) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

void* address_of(py::handle tensor) { return PyLong_AsVoidPtr(call_method(tensor, torch->data_ptr).ptr()); }

Dims to_dims(const py::object& tuple, int64_t of_single_slice) {
  const int rank = int(PyTuple_GET_SIZE(tuple.ptr()));
  require(rank == 4 || rank == 5, "an input must have four or five dimensions");
  Dims dims{0, 0, of_single_slice};
  for (int i = 0; i < rank; ++i)
    dims[i < SLICES ? i : i + 5 - rank] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.ptr(), i));
  return dims;
}

py::tuple to_tuple(const std::vector<int64_t>& numbers) {
  py::tuple tuple(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) tuple[i] = numbers[i];
  return tuple;
}

TensorView view_of(py::handle tensor) try {
  const py::object dtype = tensor.attr(torch->dtype), shape = tensor.attr(torch->shape);
  const auto known = std::find_if(torch->dtypes, std::end(torch->dtypes), [&](py::handle it) { return it.is(dtype); });
  require(known != std::end(torch->dtypes), "an input has a dtype that the kernels do not read");
  require(!call_method(tensor, torch->is_neg).cast<bool>(), "an input is negated lazily");
  const bool on_cpu = tensor.attr(torch->is_cpu).cast<bool>();
  require(on_cpu || tensor.attr(torch->is_cuda).cast<bool>(), "an input must be on a CPU or a GPU");

  TensorView view{Dtype(known - torch->dtypes),
                  on_cpu ? CPU : call_method(tensor, torch->get_device).cast<int>(),
                  int(py::len(shape)),
                  to_dims(shape, 1),
                  to_dims(call_method(tensor, torch->stride), 0),
                  address_of(tensor),
                  call_method(call_method(tensor, torch->storage), torch->nbytes).cast<int64_t>()};
  view.bytes -= call_method(tensor, torch->offset).cast<int64_t>() * bytes_of(view.dtype);
  return view;
} catch (py::error_already_set& error) {
  if (!error.matches(PyExc_RuntimeError)) throw;
  throw Refusal("fused_ssim: an input must be a dense tensor with a storage of its own");
}

std::optional<TensorView> optional_view_of(py::handle tensor) {
  return tensor.is_none() ? std::nullopt : std::optional(view_of(tensor));
}

// Returns the value and the two gradients, each of which may be None.
py::tuple evaluate(Evaluator& evaluator, py::handle x, py::handle y, py::handle mask, py::handle ranges,
                   py::handle upstream, bool needs_x, bool needs_y, int threads, uintptr_t stream) {
  Call call{view_of(x), view_of(y), optional_view_of(mask), optional_view_of(ranges), optional_view_of(upstream)};
  call.threads = threads;
  evaluator.check_inputs(call);

  const py::object device = x.attr(torch->device);
  const auto allocate = [&](py::handle function, py::handle like_or_shape, Dtype dtype) {
    PyObject* arguments[] = {like_or_shape.ptr(), torch->dtypes[int(dtype)].ptr(), device.ptr()};
    return checked(PyObject_Vectorcall(function.ptr(), arguments, 1, torch->dtype_and_device.ptr()));
  };
  py::object value = py::none(), gradients[] = {py::none(), py::none()};
  if (!call.upstream) {
    value = allocate(torch->empty, to_tuple(evaluator.value_shape(call.x)), call.real());
    call.value = address_of(value);
  }
  for (int input = 0; input < 2; ++input) {
    if (!(input == 0 ? needs_x : needs_y)) continue;
    gradients[input] = allocate(torch->empty_like, input == 0 ? x : y, call.real());
    TensorView& view = call.gradients[input].emplace(call.x);
    view.dtype = call.real(), view.data = address_of(gradients[input]);
    view.strides = to_dims(call_method(gradients[input], torch->stride), 0);
  }

  PreparedCall prepared = evaluator.prepare(call);
  const int64_t length = prepared.plan->workspace_length();
  double on_stack[256];  // which serves most calls on a CPU
  const bool fits = call.x.device == CPU && length <= int64_t(std::size(on_stack));
  const py::object workspace = fits ? py::none() : allocate(torch->empty, py::int_(length), Dtype::float64);
  prepared.buffers.workspace = fits ? on_stack : static_cast<double*>(address_of(workspace));
  {
    py::gil_scoped_release unlocked;
    prepared.plan->run(prepared.buffers, reinterpret_cast<void*>(stream));
  }
  return py::make_tuple(value, gradients[0], gradients[1]);
}

template <class Enum>
Enum to_enum(py::handle name, std::initializer_list<const char*> names) {
  const auto found = std::find(names.begin(), names.end(), name.cast<std::string>());
  require(found != names.end(), "padding or reduction has an unknown value");
  return Enum(found - names.begin());
}

// From a fused_ssim.settings.Settings.
Settings to_settings(py::handle given) {
  const auto number = [](py::handle record, const char* name) { return record.attr(name).cast<double>(); };
  const auto numbers = [](py::handle record, const char* name) {
    return record.attr(name).cast<std::vector<double>>();
  };
  const auto range = [&](const char* name) {
    const auto ends = numbers(given, name);
    require(ends.size() == 2, "a range must have two ends");
    return ValueRange{ends[0], ends[1]};
  };
  Settings settings{};
  for (py::handle window : given.attr("windows")()) {
    settings.windows.push_back({numbers(window, "taps"), numbers(window, "depth_taps"),
                                number(window, "variance_factor"), number(window, "weight")});
  }
  settings.x_range = range("x_range"), settings.y_range = range("y_range");
  settings.w_m = number(given, "w_m"), settings.w_s = number(given, "w_s"), settings.w_c = number(given, "w_c");
  settings.k1 = number(given, "k1"), settings.k2 = number(given, "k2");
  settings.l1_weight = number(given, "l1_weight");
  settings.padding = to_enum<Padding>(given.attr("padding"), {"valid", "same", "reflect"});
  settings.reduction = to_enum<Reduction>(given.attr("reduction"), {"batch", "image", "plane", "map"});
  settings.as_loss = given.attr("as_loss").cast<bool>();
  settings.spatial_dims = given.attr("spatial_dims").cast<int>();
  settings.scale_weights =
      given.attr("scale_weights").cast<std::optional<std::vector<double>>>().value_or(std::vector<double>{});
  return settings;
}

}  // namespace

PYBIND11_MODULE(_fused_ssim, module) {
  torch = new Torch;
  module.attr("INTERFACE_VERSION") = INTERFACE_VERSION;
  module.attr("MAX_WINDOW") = MAX_WINDOW;
  module.attr("MAX_UNROLLED_WINDOW") = MAX_UNROLLED_WINDOW;
  module.attr("CUDA_VERSION") = SSIM_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = SSIM_CUDA_ARCHITECTURES;
  module.attr("CPU_KERNEL") = cpu::instruction_set_name();

  py::register_exception<Refusal>(module, "Refusal", PyExc_ValueError);
  py::class_<Evaluator>(module, "Evaluator")
      .def(py::init([](py::handle settings) { return Evaluator(to_settings(settings)); }))
      .def("evaluate", evaluate);

#ifdef SSIM_WITH_CUDA
  module.def("cuda_scale", [](py::handle gradient, int64_t count, py::handle factor, int device, uintptr_t stream) {
    float *data = static_cast<float*>(address_of(gradient)), *by = static_cast<float*>(address_of(factor));
    require(by != nullptr, "the upstream gradient has no storage");
    py::gil_scoped_release unlocked;
    cuda::scale(data, count, by, device, reinterpret_cast<void*>(stream));
  });
  module.def("force_block_width", cuda::force_block_width);
#endif
}
