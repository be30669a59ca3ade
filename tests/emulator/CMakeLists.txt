# Builds the CUDA and CPU back ends into one program, under -DSANITIZER=address,undefined or thread.
cmake_minimum_required(VERSION 3.24)
project(emulator LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
include(../../csrc/sources.cmake)

add_executable(emulator main.cpp ${SSIM_SHARED_SOURCES} ${SSIM_CPU_SOURCES} ${SSIM_CUDA_SOURCES})
set_source_files_properties(${SSIM_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
# This folder comes first, so that its cuda_runtime.h and cuda/intrinsics.cuh are the ones found.
target_include_directories(emulator PRIVATE . ${SSIM_SOURCE_DIR})
# The Python tests cover the CPU kernel's AVX2 copy; this covers the other.
target_compile_definitions(emulator PRIVATE SSIM_PORTABLE_ONLY)
target_compile_options(emulator PRIVATE -Og -g1 -Wno-psabi -fsanitize=${SANITIZER} -fno-sanitize-recover=all)
target_link_options(emulator PRIVATE -pthread -fsanitize=${SANITIZER})
