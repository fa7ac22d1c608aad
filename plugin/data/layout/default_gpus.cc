#include "data/layout/default_gpus.h"

#include <algorithm>

namespace shardwood {
namespace {

struct LinkCosts {
  double microseconds_per_exchange;
  double bytes_per_microsecond;
};

LinkCosts CostsOf(PeerLink link) {
  if (link == PeerLink::kNvLink) return {30, 5e4};
  if (link == PeerLink::kPciExpress) return {100, 1e4};
  return {100, 5e3};
}

/// The microseconds that one tree of depth 8 takes: the GPUs share the work on the rows, and then
/// pay for exchanging histograms. docs/gpus.md gives the source of each constant.
double ModelledTreeTime(double n_rows, double n_columns, int n_gpus, PeerLink slowest) {
  constexpr double kPerCell = 6e-6;
  constexpr double kPerRow = 8e-5;
  constexpr double kExchanges = 9;
  constexpr double kBytesPerColumn = 128 * 256 * 16;
  double const work = n_rows * (kPerRow + n_columns * kPerCell) / n_gpus;
  if (n_gpus == 1) return work;
  auto const link = CostsOf(slowest);
  double const sent = 2 * n_columns * kBytesPerColumn * (n_gpus - 1) / n_gpus;
  return work + kExchanges * link.microseconds_per_exchange * (1 + (n_gpus - 2) / 4.0) +
         sent / link.bytes_per_microsecond;
}

}  // namespace

std::vector<int> OrderByLinks(std::vector<int> ordinals, int first, Links const& links) {
  auto const others = std::ranges::stable_partition(ordinals, [&](int n) { return n == first; });
  std::ranges::stable_sort(others, std::greater{}, [&](int other) { return links(first, other); });
  return ordinals;
}

int GpusThatPayOff(std::size_t n_rows, std::size_t n_columns, std::span<int const> ordinals,
                   Links const& links) {
  auto slowest = PeerLink::kNvLink;  // Among the GPUs so far.
  auto const time = [&](int n_gpus) {
    return ModelledTreeTime(static_cast<double>(n_rows), static_cast<double>(n_columns), n_gpus,
                            slowest);
  };
  int best = 1;
  double best_time = time(1);
  for (int n_gpus = 2; n_gpus <= std::ssize(ordinals); ++n_gpus) {
    for (auto const earlier : ordinals.first(n_gpus - 1)) {
      slowest = std::min(slowest, links(earlier, ordinals[n_gpus - 1]));
    }
    if (time(n_gpus) >= best_time) continue;
    best = n_gpus;
    best_time = time(n_gpus);
  }
  return best;
}

}  // namespace shardwood
