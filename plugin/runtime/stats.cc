#include "runtime/stats.h"

#include <array>

#include "runtime/portable.h"

namespace shardwood {
namespace {

constexpr std::array kNames{"trees_grown",
                            "wide_trees",
                            "marked_trees",
                            "growth_steps",
                            "graph_launches",
                            "rows_predicted",
                            "gpu_rows_predicted",
                            "gradients",
                            "metrics",
                            "sketches",
                            "reshards",
                            "bytes_moved",
                            "bytes_held",
                            "peak_bytes_held",
                            "exchanges",
                            "bytes_exchanged",
                            "nccl_ranks",
                            "bootstrap_draws",
                            "gpu_bytes_held",
                            "peak_gpu_bytes_held",
                            "bytes_streamed",
                            "world_calls",
                            "margin_downloads",
                            "field_hashes",
                            "bytes_staged",
                            "joins",
                            "world_bytes",
                            "cpu_rows_routed",
                            "cpu_categories_sorted",
                            "world_transfers"};
static_assert(kNames.size() == static_cast<std::size_t>(Stat::kCount));

std::int64_t& Cell(Stat stat) {
  static std::array<std::int64_t, kNames.size()> cells{};
  return cells.at(static_cast<std::size_t>(stat));
}

}  // namespace

std::int64_t AddStat(Stat stat, std::int64_t amount) {
  return std::atomic_ref{Cell(stat)} += amount;
}

void SetStat(Stat stat, std::int64_t value) { std::atomic_ref{Cell(stat)}.store(value); }

void RaiseStat(Stat stat, std::int64_t at_least) { AtomicMax(&Cell(stat), at_least); }

std::int64_t GetStat(Stat stat) { return std::atomic_ref{Cell(stat)}.load(); }

std::string StatName(Stat stat) { return kNames.at(static_cast<std::size_t>(stat)); }

}  // namespace shardwood
