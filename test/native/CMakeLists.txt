# Stand-ins for machines that a test cannot have. Built with the testkit, in CUDA builds.
add_library(fake_driver SHARED fake_driver.cc)
add_executable(fake_machine fake_machine.cc ${PROJECT_SOURCE_DIR}/cuda/runtime/device.cc
                            ${PROJECT_SOURCE_DIR}/cuda/runtime/diagnosis.cc)
set_target_properties(fake_driver fake_machine PROPERTIES
                      PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/Release)
