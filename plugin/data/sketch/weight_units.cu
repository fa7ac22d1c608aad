#include <bit>

#include "data/sketch/weight_units.h"
#include "runtime/for_each.h"
#include "runtime/math.h"

namespace shardwood {
namespace {

struct WeightExponent {
  float const* weights;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    constexpr int kBelowAnyFloat = -150;
    return {weights[row] > 0 ? ExponentOf(weights[row]) : kBelowAnyFloat};
  }
};

}  // namespace

WeightUnits::WeightUnits(Communicator& comm, Column<float> const& weights) {
  if (!weights) return;
  auto const& layout = *weights.Rows();
  auto const largest =
      layout.Devices().Reduce(comm, Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank), WeightExponent{weights.On(rank)}, out);
      })[0];
  // Each weight is below 2^(largest + 1), and there are fewer than 2^bit_width rows. This scale
  // thus keeps their sum below 2^62, which leaves room for the weights that are rounded up to one
  // unit.
  scale_ = PowerOfTwo(61 - static_cast<int>(std::bit_width(layout.TotalRows()) + largest));
}

}  // namespace shardwood
