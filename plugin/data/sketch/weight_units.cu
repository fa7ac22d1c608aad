#include <bit>

#include "data/sketch/weight_units.h"
#include "runtime/for_each.h"
#include "runtime/math.h"

namespace shardwood {
namespace {

struct WeightExponent {
  float const* weights;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {weights[row] > 0 ? ExponentOf(weights[row]) : -150};
  }
};

}  // namespace

WeightUnits::WeightUnits(Column<float> const& weights) {
  if (!weights) return;
  auto const& layout = *weights.Rows();
  auto const largest =
      layout.Devices().Reduce(Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank), WeightExponent{weights.On(rank)}, out);
      })[0];
  scale_ = PowerOfTwo(61 - static_cast<int>(std::bit_width(layout.TotalRows()) + largest));
}

}  // namespace shardwood
