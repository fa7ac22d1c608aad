// Hashes an array's bytes, to notice that it has changed.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

namespace shardwood {

template <typename T>
std::size_t HashOf(std::span<T> values) {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<char const*>(values.data()), values.size_bytes()});
}

}  // namespace shardwood
