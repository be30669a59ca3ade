// The Python module. It links no libtorch: tensors arrive as addresses, which fused_ssim/native.py vouches for.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "cuda/backend.h"

namespace py = pybind11;
using namespace py::literals;
using namespace ssim;

namespace {

constexpr int INTERFACE_VERSION = 2;

template <class T = void>
T* pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

void run(const Plan& plan, uintptr_t x, uintptr_t y, uintptr_t mask, uintptr_t upstream, uintptr_t value,
         uintptr_t gradient_x, uintptr_t gradient_y, uintptr_t workspace, uintptr_t stream) {
  const Buffers buffers{pointer(x),
                        pointer(y),
                        pointer<uint8_t>(mask),
                        pointer<float>(upstream),
                        pointer<float>(value),
                        {pointer<float>(gradient_x), pointer<float>(gradient_y)},
                        pointer(workspace)};
  plan.run(buffers, pointer(stream));
}

}  // namespace

PYBIND11_MODULE(_fused_ssim, module) {
  module.attr("INTERFACE_VERSION") = INTERFACE_VERSION;
  module.attr("MAX_CPU_WINDOW") = MAX_WINDOW;
  module.attr("MAX_CUDA_WINDOW") = MAX_UNROLLED_WINDOW;
  module.attr("CUDA_VERSION") = SSIM_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = SSIM_CUDA_ARCHITECTURES;

  py::enum_<Dtype>(module, "Dtype")
      .value("float32", Dtype::float32)
      .value("float16", Dtype::float16)
      .value("bfloat16", Dtype::bfloat16)
      .value("uint8", Dtype::uint8)
      .value("uint16", Dtype::uint16);
  py::enum_<Padding>(module, "Padding")
      .value("valid", Padding::valid)
      .value("same", Padding::same)
      .value("reflect", Padding::reflect);
  py::enum_<Reduction>(module, "Reduction")
      .value("batch", Reduction::batch)
      .value("image", Reduction::image)
      .value("plane", Reduction::plane)
      .value("map", Reduction::map);

  py::class_<Input>(module, "Input").def(py::init<Dtype, Dims, double, double>());
  py::class_<Window>(module, "Window").def(py::init<std::vector<double>, double, double>());
  py::class_<Problem>(module, "Problem")
      .def(py::init<Dims, Input, Input, std::optional<Dims>, std::optional<Dims>, std::vector<Dims>,
                    std::vector<Window>, double, double, double, double, double, double, Padding, Reduction, bool>(),
           "shape"_a, "x"_a, "y"_a, "mask"_a, "map"_a, "gradients"_a, "windows"_a, "w_m"_a, "w_s"_a, "w_c"_a, "k1"_a,
           "k2"_a, "l1_weight"_a, "padding"_a, "reduction"_a, "as_loss"_a);
  py::class_<Plan>(module, "Plan")
      .def_property_readonly("workspace_bytes", &Plan::workspace_bytes)
      .def("run", run, py::call_guard<py::gil_scoped_release>());

  module.def("cpu_plan", cpu::make_plan);
#ifdef SSIM_WITH_CUDA
  module.def("cuda_plan", cuda::make_plan);
  module.def(
      "cuda_scale",
      [](uintptr_t data, int64_t count, uintptr_t factor, int device, uintptr_t stream) {
        cuda::scale(pointer<float>(data), count, pointer<float>(factor), device, pointer(stream));
      },
      py::call_guard<py::gil_scoped_release>());
#endif
}
