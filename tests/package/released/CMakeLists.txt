# The programs of the manual in `manual_folder`, built against this checkout. `run` uses it.
cmake_minimum_required(VERSION 3.21)
project(released_manual CXX)

find_package(GTest REQUIRED)
add_subdirectory(../../.. tickloop)
enable_testing()
include(../manual.cmake)
