// Runs the engine's tests on several placements of the rows.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "collective/communicator.h"
#include "data/layout/placement.h"
#include "runtime/execution_context.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood::test {

/// The context of every test that needs only one.
inline ExecutionContext& Context() {
  static auto const context = ExecutionContext::Acquire();
  return *context;
}

/// These tests run in one process.
inline Communicator& Comm() { return Communicator::Local(); }

/// Gives `Context()` other settings until the end of the scope.
class Configured {
 public:
  explicit Configured(ExecutionSettings const& settings) : outer_{Context().Settings()} {
    Context().Configure(settings);
  }
  Configured(Configured const&) = delete;
  Configured& operator=(Configured const&) = delete;
  ~Configured() { Context().Configure(outer_); }

 private:
  ExecutionSettings outer_;
};

/// 1, 2, 3 and 7 shards on up to three devices, on the CPU and on the GPU if there is one.
/// The first is one shard on the CPU.
inline std::vector<Placement> Placements() {
  constexpr int kDevices = 3;
  SetSwitch(Switch::kCpuDevices, kDevices);
  if (VisibleGpus() > 0 && VisibleGpus() < 4) SetSwitch(Switch::kLogicalGpus, 4);
  std::vector<Placement> placements;
  for (auto const n_shards : {1, 2, 3, 7}) placements.push_back({0, {}, n_shards});
  for (auto const n_shards : {1, 2, 3, 7}) {
    if (VisibleGpus() > 0) placements.push_back({std::min(n_shards, kDevices), {}, n_shards});
  }
  return placements;
}

/// Runs a test on each of `Placements`, with several threads.
class OnEachPlacement : public testing::TestWithParam<Placement> {
 protected:
  [[nodiscard]] static LayoutPtr Lay(std::size_t n_rows,
                                     std::span<std::uint32_t const> queries = {}) {
    return Place(Context(), GetParam(), n_rows, 1, queries);
  }
  /// The layout whose results every other must equal.
  [[nodiscard]] static LayoutPtr Reference(std::size_t n_rows) {
    return Place(Context(), {0, {}, 1}, n_rows, 1);
  }

 private:
  ThreadScope threads_{6};
};

#define SHARDWOOD_TEST_ON_EACH_PLACEMENT(Suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(                                                                       \
      , Suite, testing::ValuesIn(::shardwood::test::Placements()), [](auto const& tested) {       \
        return (tested.param.n_gpus > 0 ? "Gpu" : "Cpu") + std::to_string(tested.param.n_shards); \
      })

}  // namespace shardwood::test
