# The addon of the tests and benchmarks, which is never shipped. It takes its flags and include
# paths from the top-level file. Without CUDA it holds only the OpenBLAS peer.
add_library(batchlin_testkit SHARED ${CMAKE_JS_SRC} addon.cpp openblas.cpp)
set_target_properties(batchlin_testkit PROPERTIES PREFIX "" SUFFIX ".node")
target_link_libraries(batchlin_testkit PRIVATE ${CMAKE_JS_LIB} Threads::Threads ${CMAKE_DL_LIBS})
if(BATCHLIN_WITH_CUDA)
  target_sources(batchlin_testkit PRIVATE check.cu cusolver.cu generate.cu memory.cu residual.cu)
endif()
