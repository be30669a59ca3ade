# The kernels' sources, for the Python module and for the emulator.
set(SSIM_SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR})
set(SSIM_HOST_SOURCES evaluator.cpp schedule.cpp cpu/backend.cpp cpu/instruction_sets.cpp)
list(TRANSFORM SSIM_HOST_SOURCES PREPEND ${SSIM_SOURCE_DIR}/)
set(SSIM_CUDA_BACKEND ${SSIM_SOURCE_DIR}/cuda/backend.cu)
set(SSIM_CXX_FLAGS -Wall -Wno-psabi -ffp-contract=fast -fno-trapping-math -fno-math-errno)

# Adds the CPU kernel for vectors of one width, in float and in double. Further arguments are its compiler flags.
# Unrolling takes long to compile, so each copy has a condition on a window's `size` for it.
function(ssim_add_cpu_kernel target VECTOR_BYTES unrolls_float unrolls_double)
  foreach(REAL float double)
    set(UNROLLS ${unrolls_${REAL}})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/cpu_kernel_${VECTOR_BYTES}_${REAL}.cpp)
    configure_file(${SSIM_SOURCE_DIR}/cpu/kernel/kernel.cpp.in ${source} @ONLY)
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
    target_sources(${target} PRIVATE ${source})
  endforeach()
endfunction()

# Adds those that cpu/instruction_sets.cpp chooses from.
function(ssim_add_cpu_kernels target)
  set(common "is_common_window(size)")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    ssim_add_cpu_kernel(${target} 16 ${common} ${common})
    ssim_add_cpu_kernel(${target} 32 true ${common} -mavx2 -mfma)
    ssim_add_cpu_kernel(${target} 64 true ${common} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  else()
    ssim_add_cpu_kernel(${target} 16 true ${common})
  endif()
endfunction()

# Writes a source file with the CUDA kernels of the window sizes in the further arguments, and sets `result` to it.
function(ssim_cuda_kernels result)
  list(TRANSFORM ARGN REPLACE "(.+)" "SSIM_COMPILE(\\1)" OUTPUT_VARIABLE SIZES)
  list(JOIN SIZES " " SIZES)
  list(JOIN ARGN "_" name)
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/kernels_${name}.cu PARENT_SCOPE)
  configure_file(${SSIM_SOURCE_DIR}/cuda/kernels.cu.in kernels_${name}.cu @ONLY)
endfunction()
