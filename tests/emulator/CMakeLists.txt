# Builds the back ends into programs that __init__.py talks to: `quick` has the CUDA kernels of QUICK_SIZES, and
# `exhaustive` those of every size, and the CPU kernel. Without a SANITIZER it builds the CPU kernel alone, as it is in
# the Python module.
cmake_minimum_required(VERSION 3.24)
project(emulator LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
include(../../csrc/sources.cmake)
# This folder comes first, so that its cuda_runtime.h and cuda/intrinsics.cuh are the ones found.
include_directories(. ${SSIM_SOURCE_DIR})
add_compile_options(${SSIM_CXX_FLAGS} -Wno-unknown-pragmas)
add_link_options(-pthread)

if(NOT SANITIZER)
  add_executable(quick main.cpp ${SSIM_HOST_SOURCES})
  ssim_add_cpu_kernels(quick)
  target_compile_options(quick PRIVATE -O2)
  return()
endif()

add_compile_definitions(SSIM_WITH_CUDA SSIM_EVERY_WIDTH)
add_compile_options(-Og -g1 -Wno-maybe-uninitialized -fsanitize=${SANITIZER} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${SANITIZER})

add_library(common OBJECT main.cpp ${SSIM_HOST_SOURCES} ${SSIM_CUDA_BACKEND})
set_source_files_properties(${SSIM_CUDA_BACKEND} PROPERTIES LANGUAGE CXX)
add_library(quick_kernels OBJECT)
add_executable(quick missing_kernels.cpp $<TARGET_OBJECTS:common> $<TARGET_OBJECTS:quick_kernels>)
add_executable(exhaustive $<TARGET_OBJECTS:common> $<TARGET_OBJECTS:quick_kernels>)

# Each width is compiled for this machine's baseline, whatever its processor has. The CPU kernel has one thread
# here, so the thread sanitizer would find nothing in it.
set(missing "NO_WIDTH(16)NO_WIDTH(32)NO_WIDTH(64)")
if(SANITIZER STREQUAL thread)
  target_sources(exhaustive PRIVATE missing_kernels.cpp)
  target_compile_definitions(exhaustive PRIVATE "MISSING=${missing}")
else()
  ssim_add_cpu_kernel(exhaustive 16 "size == 11" false)
  ssim_add_cpu_kernel(exhaustive 32 true "size == 11")
  ssim_add_cpu_kernel(exhaustive 64 "size == 11" false)
endif()

foreach(size RANGE 3 33)
  ssim_cuda_kernels(source ${size})
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  if(size IN_LIST QUICK_SIZES)
    target_sources(quick_kernels PRIVATE ${source})
  else()
    target_sources(exhaustive PRIVATE ${source})
    string(APPEND missing "NO_WINDOW(${size})")
  endif()
endforeach()
target_compile_definitions(quick PRIVATE "MISSING=${missing}")
