#include "objective/functions.h"
#include "objective/transform.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

/// For the links that take one value at a time.
template <Link kLink>
struct TransformValue {
  float const* margins;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    if constexpr (kLink == Link::kSigmoid) out[i] = Sigmoid(margins[i]);
    if constexpr (kLink == Link::kExp) out[i] = QuickExp(margins[i]);
    if constexpr (kLink == Link::kExpm1) out[i] = ClampedExpm1(margins[i]);
    if constexpr (kLink == Link::kStep) out[i] = margins[i] > 0 ? 1 : 0;
  }
};

/// For the links that need all outputs of a row.
struct TransformRow {
  Link link;
  float const* margins;
  std::size_t width;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const* from = margins + row * width;
    if (link == Link::kArgMax) {
      out[row] = static_cast<float>(ArgMax(from, width));
      return;
    }
    auto* const to = out + row * width;
    if (link == Link::kSoftmax) {
      Softmax const probability{from, width};
      for (std::size_t k = 0; k < width; ++k) to[k] = probability(from[k]);
    } else if (link == Link::kExpectiles) {
      to[0] = from[0];
      for (std::size_t k = 1; k < width; ++k) to[k] = to[k - 1] + ExpectileGap(from[k]);
    } else {
      for (std::size_t k = 0; k < width; ++k) {  // Insertion sort: quantiles seldom cross.
        float const value = from[k];
        auto index = k;
        for (; index > 0 && value < to[index - 1]; --index) to[index] = to[index - 1];
        to[index] = value;
      }
    }
  }
};

}  // namespace

std::size_t PredictionWidth(Link link, std::size_t n_outputs) {
  return link == Link::kArgMax ? 1 : n_outputs;
}

void Transform(Stream& stream, Link link, float const* margins, std::size_t n_rows,
               std::size_t n_outputs, float* out) {
  auto const n = n_rows * n_outputs;
  if (n == 0) return;
  switch (link) {
    case Link::kIdentity:
      if (out != margins) stream.CopyFrom(stream, out, margins, n * sizeof(float));
      return;
    case Link::kSigmoid:
      return ForEach(stream, n, TransformValue<Link::kSigmoid>{margins, out});
    case Link::kExp:
      return ForEach(stream, n, TransformValue<Link::kExp>{margins, out});
    case Link::kExpm1:
      return ForEach(stream, n, TransformValue<Link::kExpm1>{margins, out});
    case Link::kStep:
      return ForEach(stream, n, TransformValue<Link::kStep>{margins, out});
    default:
      return ForEach(stream, n_rows, TransformRow{link, margins, n_outputs, out},
                     DivRoundUp(kDefaultGrain, n_outputs));
  }
}

Column<float> Transform(Link link, Column<float> const& margins) {
  auto const& layout = margins.Rows();
  Column<float> predictions{layout, PredictionWidth(link, margins.Width())};
  layout->Devices().Run([&](int rank, Stream& stream) {
    Transform(stream, link, margins.On(rank), layout->RowsOn(rank), margins.Width(),
              predictions.On(rank));
  });
  return predictions;
}

}  // namespace shardwood
