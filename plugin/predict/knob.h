#pragma once
#include <cstdlib>
namespace shardwood::predict {
inline int Knob(char const* name, int otherwise) {
  auto const* text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : otherwise;
}
}  // namespace shardwood::predict
