#include "predict/pipeline/job.h"

#include <algorithm>
#include <cstdint>

#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood::predict {

LayoutPtr PlaceHostRows(Placement placement, Job const& job, std::size_t n_rows,
                        std::size_t n_columns) {
  constexpr double kRoundTripNanoseconds = 1e5;  // To a GPU and back.
  constexpr double kNanosecondsPerGpu = 1e10;    // CPU work that keeps one busy for some 5 ms.
  constexpr std::size_t kFewRows = 64;           // More go to the GPUs that the user has named.
  auto const n_allowed = static_cast<int>(AllowedGpus(placement).size());
  if (n_allowed == 0) return Place(placement, n_rows, n_columns);

  bool const has_choice = placement.n_gpus < 0 && placement.gpu_ids.empty();
  double const work = job.nanoseconds_per_row * static_cast<double>(n_rows);
  auto const n_threads = std::clamp<std::size_t>(n_rows / kFewRows, 1, CpuThreads());
  if (work / static_cast<double>(n_threads) < kRoundTripNanoseconds &&
      (has_choice || n_rows < kFewRows)) {
    return Place({.n_gpus = 0}, n_rows, n_columns);
  }
  if (has_choice) {
    auto const most = placement.n_shards > 0 ? std::min(n_allowed, placement.n_shards) : n_allowed;
    placement.n_gpus = static_cast<int>(std::clamp<double>(work / kNanosecondsPerGpu, 1, most));
  }
  return Place(placement, n_rows, n_columns);
}

void CountRows(Stream const& stream, std::size_t n_rows) {
  AddStat(Stat::kRowsPredicted, static_cast<std::int64_t>(n_rows));
  if (stream.IsGpu()) AddStat(Stat::kGpuRowsPredicted, static_cast<std::int64_t>(n_rows));
}

}  // namespace shardwood::predict
