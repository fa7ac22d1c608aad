// Process-wide counters. `shardwood.stats()` reports them.
#pragma once

#include <cstdint>
#include <string>

namespace shardwood {

enum class Stat : std::uint8_t {
  kTreesGrown,
  kWideTrees,
  kMarkedTrees,
  kGrowthSteps,
  kGraphLaunches,
  kRowsPredicted,
  kGpuRowsPredicted,
  kGradients,
  kMetrics,
  kSketches,
  kReshards,
  kBytesMoved,
  kBytesHeld,
  kPeakBytesHeld,
  kExchanges,
  kBytesExchanged,
  kNcclRanks,
  kBootstrapDraws,
  kGpuBytesHeld,
  kPeakGpuBytesHeld,
  kBytesStreamed,
  kWorldCalls,
  kMarginDownloads,
  kFieldHashes,
  kBytesStaged,
  kJoins,
  kWorldBytes,
  kCpuRowsRouted,
  kCpuCategoriesSorted,
  kWorldTransfers,
  kCount,
};

/// Returns the new value.
std::int64_t AddStat(Stat stat, std::int64_t amount = 1);
void SetStat(Stat stat, std::int64_t value);
void RaiseStat(Stat stat, std::int64_t at_least);
std::int64_t GetStat(Stat stat);
std::string StatName(Stat stat);

}  // namespace shardwood
