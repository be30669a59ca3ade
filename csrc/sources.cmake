# The kernels' sources, for the Python module and for the emulator.
set(SSIM_SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR})
set(SSIM_SHARED_SOURCES ${SSIM_SOURCE_DIR}/pass.cpp)
file(GLOB SSIM_CPU_SOURCES ${SSIM_SOURCE_DIR}/cpu/*.cpp)

set(SSIM_CUDA_SOURCES ${SSIM_SOURCE_DIR}/cuda/backend.cu)
foreach(WINDOW_SIZE RANGE 3 33)  # MIN_WINDOW to MAX_UNROLLED_WINDOW
  configure_file(${SSIM_SOURCE_DIR}/cuda/kernels.cu.in kernels_${WINDOW_SIZE}.cu @ONLY)
  list(APPEND SSIM_CUDA_SOURCES ${CMAKE_CURRENT_BINARY_DIR}/kernels_${WINDOW_SIZE}.cu)
endforeach()
