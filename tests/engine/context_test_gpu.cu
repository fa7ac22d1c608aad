// Work in one execution context does not hold up another on the same GPU.
#include <gtest/gtest.h>

#include "runtime/buffer.h"
#include "runtime/execution_context.h"
#include "runtime/gpu.cuh"

namespace shardwood {
namespace {

struct Signals {
  int volatile started;
  int volatile released;
  int volatile gave_up;
};

/// Runs until the host releases it. It gives up after some seconds, so that a failure is no hang.
__global__ void HoldKernel(Signals* signals) {
  AwaitEarlierKernels();
  constexpr long long kMostCycles = 10'000'000'000;
  signals->started = 1;
  for (auto const start = clock64(); signals->released == 0;) {
    if (clock64() - start < kMostCycles) continue;
    signals->gave_up = 1;
    return;
  }
}

TEST(ExecutionContext, FreesItsMemoryWhileAnotherIsBusy) {
  if (VisibleGpus() == 0) GTEST_SKIP() << "no GPU";
  auto const busy = ExecutionContext::Acquire();
  auto const leaving = ExecutionContext::Acquire();
  auto& busy_stream = busy->On(Device::Gpu(0));
  auto buffer = Buffer<std::byte>::Zeros(leaving->On(Device::Gpu(0)), std::size_t{64} << 20);
  leaving->On(Device::Gpu(0)).Synchronize();

  auto const pinned = busy_stream.AllocateStaging(sizeof(Signals));
  auto* const signals = new (pinned.get()) Signals{};
  StreamScope const scope{busy_stream};
  Launch(busy_stream, HoldKernel, {1, 1}, signals);
  AwaitOrTimeOut(busy_stream, [&] { return signals->started != 0; });

  buffer = {};  // This and the trim are what freeing a booster does.
  leaving->Trim();
  signals->released = 1;
  busy_stream.Synchronize();
  EXPECT_EQ(int{signals->gave_up}, 0);
}

}  // namespace
}  // namespace shardwood
