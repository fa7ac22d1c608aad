// Sets the switches of docs/testing.md by name: those of the runtime, and the fields of `Tuning`.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/tuning.h"

namespace shardwood::api {

/// Returns the old value. 0 turns a switch off.
std::int64_t SetTestSwitch(std::string_view name, std::int64_t value);

/// The defaults, unless a test has changed some.
Tuning CurrentTuning();

}  // namespace shardwood::api
