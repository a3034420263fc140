# Stand-ins for machines that a test cannot have. Built with the testkit, in CUDA builds.
add_library(fake_driver SHARED fake_driver.cc)
add_library(fake_cublas_lt SHARED fake_cublas_lt.cc)
set(runtime ${PROJECT_SOURCE_DIR}/cuda/runtime)
add_executable(fake_machine fake_machine.cc ${runtime}/cublas_lt_loader.cc ${runtime}/device.cc
                            ${runtime}/diagnosis.cc)
target_link_libraries(fake_machine PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fake_driver fake_cublas_lt fake_machine PROPERTIES
                      PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/Release)
