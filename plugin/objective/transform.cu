#include "objective/links.h"
#include "objective/transform.h"
#include "runtime/for_each.h"

namespace shardwood {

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
