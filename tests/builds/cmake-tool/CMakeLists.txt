cmake_minimum_required(VERSION 3.25)
project(whole CUDA)
add_executable(race ../../../sample/race.cu)
