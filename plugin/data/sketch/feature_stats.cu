#include <algorithm>

#include "data/sketch/feature_stats.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

/// Adds to the counts of `FeatureStats` if `kOp` is a sum, and to its extremes if it is a maximum.
/// An item is one feature of a tile of dense rows, or else one sparse row.
template <Op kOp>
struct CollectStats {
  static constexpr std::size_t kTileRows = 512;
  RawView raw;
  float const* weights;
  std::int64_t* out;

  [[nodiscard]] std::size_t Items() const {
    return raw.offsets != nullptr ? raw.n_rows : DivRoundUp(raw.n_rows, kTileRows) * raw.n_columns;
  }

  [[nodiscard]] SHARDWOOD_HD int LacksWeight(std::size_t row) const {
    return weights == nullptr || weights[row] > 0 ? 0 : 1;
  }

  SHARDWOOD_HD void Report(std::size_t feature, std::int64_t count, std::int64_t weightless,
                           float low, float high) const {
    if constexpr (kOp == Op::kSum) {
      AtomicAdd(out + 2 * feature, count);
      if (weightless != 0) AtomicAdd(out + 2 * feature + 1, weightless);
    } else {
      AtomicMax(out + 2 * feature, OrderedBits(high));
      AtomicMax(out + 2 * feature + 1, OrderedBits(-low));
    }
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    if (raw.offsets != nullptr) {
      raw.ForEachValue(item, [&](std::uint32_t feature, float x) {
        Report(feature, 1, LacksWeight(item), x, x);
      });
      return;
    }
    auto const feature = static_cast<std::uint32_t>(item % raw.n_columns);
    auto const first = item / raw.n_columns * kTileRows;
    std::int64_t count = 0;
    std::int64_t weightless = 0;
    auto low = static_cast<float>(kInfinity);
    auto high = -low;
    for (auto row = first; row < std::min(raw.n_rows, first + kTileRows); ++row) {
      auto const x = raw.At(row, feature);
      count += IsNan(x) ? 0 : 1;
      weightless += IsNan(x) ? 0 : LacksWeight(row);
      low = x < low ? x : low;
      high = x > high ? x : high;
    }
    if (count > 0) Report(feature, count, weightless, low, high);
  }
};

struct RowUnits {
  WeightUnits units;
  float const* weights;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {weights != nullptr ? units(weights[row]) : 1};
  }
};

}  // namespace

FeatureStats FeatureStats::Of(Communicator& comm, RawMatrix const& raw,
                              Column<float> const& weights, WeightUnits units) {
  auto& group = raw.Rows()->Devices();
  auto const n = raw.Columns();
  auto const count = [&](int rank, Stream& stream, std::int64_t* out) {
    CollectStats<Op::kSum> const body{raw.On(rank), weights.On(rank), out};
    ForEach(stream, body.Items(), body, 256);
    Accumulate<Op::kSum, 1>(stream, body.raw.n_rows, RowUnits{units, weights.On(rank)},
                            out + 2 * n);
  };
  auto const bound = [&](int rank, Stream& stream, std::int64_t* out) {
    CollectStats<Op::kMax> const body{raw.On(rank), nullptr, out};
    ForEach(stream, body.Items(), body, 256);
  };
  FeatureStats stats;
  stats.n_rows_ = raw.Rows()->TotalRows();
  stats.counts_ = group.Reduce(comm, Op::kSum, 2 * n + 1, count);
  stats.extremes_ = group.Reduce(comm, Op::kMax, 2 * n, bound);
  return stats;
}

}  // namespace shardwood
