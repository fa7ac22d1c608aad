// Times how long the CPU takes to fork work and to queue a collective, on logical GPUs that share
// one physical GPU. The transfer itself is left out, since on one GPU it says nothing about real
// links.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>
#include <vector>

#include "collective/group_rank.h"
#include "data/layout/placement.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

double MicrosecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}
      .count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The median over many trees, in microseconds for each collective.
double TimeQueueing(ExchangeMethod method, int n_gpus, std::size_t count) {
  constexpr int kPerTree = 9;
  constexpr int kTrees = 21;
  auto const context = ExecutionContext::Acquire({.timeout_seconds = 30, .exchange = method});
  auto& group = Place(*context, {n_gpus, {}, n_gpus}, n_gpus, 1)->Devices();
  auto& comm = Communicator::Local();
  std::vector<Buffer<std::int64_t>> arrays(n_gpus);
  group.Run(
      [&](int rank, Stream& stream) { arrays[rank] = Buffer<std::int64_t>::Zeros(stream, count); });
  std::vector<double> times;
  for (int tree = 0; tree < kTrees; ++tree) {
    DeviceGroup::CollectiveLock const lock{comm, group};
    group.RunTogether(comm, [&](GroupRank& self) {
      self.Meet();
      auto const start = std::chrono::steady_clock::now();
      for (int level = 0; level < kPerTree; ++level) {
        self.AllReduce(Op::kSum, arrays[self.Rank()].Data(), count);
        self.WaitForCollectives();
      }
      if (self.Rank() == 0) times.push_back(MicrosecondsSince(start) / kPerTree);
      self.GetStream().Synchronize();
    });
  }
  return Median(times);
}

/// What a round spends on its devices' threads: three forks and a wait for all devices, 2 ms after
/// the last ones. In microseconds. With `launches`, each thread also queues something in each fork.
/// Logical GPUs share one CUDA context and take turns at that, which separate GPUs need not.
double TimeForks(int n_gpus, bool launches) {
  auto const context = ExecutionContext::Acquire();
  auto& group = Place(*context, {n_gpus, {}, n_gpus}, n_gpus, 1)->Devices();
  std::vector<Buffer<std::int64_t>> arrays(n_gpus);
  group.Run([&](int rank, Stream& stream) { arrays[rank] = {stream, 1}; });
  std::vector<double> times;
  for (int round = 0; round < 51; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
    auto const start = std::chrono::steady_clock::now();
    for (int fork = 0; fork < 3; ++fork) {
      group.Run([&](int rank, Stream&) {
        if (launches) arrays[rank].Zero();
      });
    }
    for (int rank = 0; rank < n_gpus; ++rank) group.At(rank).Synchronize();
    times.push_back(MicrosecondsSince(start));
  }
  return Median(times);
}

}  // namespace
}  // namespace shardwood

int main() {
  using shardwood::ExchangeMethod;
  using shardwood::Switch;
  SetSwitch(Switch::kLogicalGpus, 8);
  SetSwitch(Switch::kSharedGpuNccl, 1);
  for (int const n_gpus : {1, 2, 4, 8}) {
    std::printf("forks, %d GPUs: %.0f us, and with launches %.0f us\n", n_gpus,
                shardwood::TimeForks(n_gpus, false), shardwood::TimeForks(n_gpus, true));
  }
  for (auto const& [method, n_gpus] :
       {std::pair{ExchangeMethod::kCopy, 2}, std::pair{ExchangeMethod::kCopy, 8},
        std::pair{ExchangeMethod::kNccl, 2}, std::pair{ExchangeMethod::kNccl, 4}}) {
    for (std::size_t const count : {1 << 10, 1 << 15}) {
      std::printf("%s, %d GPUs, %3zu KiB: %.0f us\n",
                  method == ExchangeMethod::kCopy ? "copy" : "nccl", n_gpus, count / 128,
                  shardwood::TimeQueueing(method, n_gpus, count));
      std::fflush(stdout);
    }
  }
}
