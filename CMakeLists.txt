# Driven by setup.py, which passes CMAKE_CUDA_COMPILER and CMAKE_CUDA_ARCHITECTURES if it finds nvcc.
cmake_minimum_required(VERSION 3.24)
project(fused_ssim LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)
include(csrc/sources.cmake)

pybind11_add_module(_fused_ssim NO_EXTRAS csrc/module.cpp ${SSIM_HOST_SOURCES})
ssim_add_cpu_kernels(_fused_ssim)
target_include_directories(_fused_ssim PRIVATE csrc)
target_compile_options(_fused_ssim PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${SSIM_CXX_FLAGS}>")
if(OpenMP_CXX_FOUND)
  target_link_libraries(_fused_ssim PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: the CPU kernel will use one thread.")
endif()

if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  target_sources(_fused_ssim PRIVATE ${SSIM_CUDA_BACKEND})
  # Each size from MIN_WINDOW to MAX_UNROLLED_WINDOW. A small one goes with a large one, since each file costs nvcc a second.
  foreach(small RANGE 3 18)
    math(EXPR large "36 - ${small}")
    set(sizes ${small} ${large})
    list(REMOVE_DUPLICATES sizes)
    ssim_cuda_kernels(source ${sizes})
    target_sources(_fused_ssim PRIVATE ${source})
  endforeach()
  target_compile_definitions(_fused_ssim PRIVATE SSIM_WITH_CUDA)
  target_compile_options(_fused_ssim PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
  # Keeps the static CUDA runtime apart from the one that torch has loaded.
  target_link_options(_fused_ssim PRIVATE LINKER:--exclude-libs,ALL)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
endif()
set_property(SOURCE csrc/module.cpp PROPERTY COMPILE_DEFINITIONS
             SSIM_CUDA_VERSION="${CMAKE_CUDA_COMPILER_VERSION}" SSIM_CUDA_ARCHITECTURES="${architectures}")
