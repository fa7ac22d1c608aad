cmake_minimum_required(VERSION 3.25)
project(shardwood_demos LANGUAGES C CXX)

find_package(shardwood 0.1 REQUIRED)

add_executable(train_c train.c)
target_link_libraries(train_c PRIVATE shardwood::shardwood)

add_executable(train_cc train.cc)
target_compile_features(train_cc PRIVATE cxx_std_17)
target_link_libraries(train_cc PRIVATE shardwood::shardwood)
