#include "objective/base_margins.h"
#include "runtime/error.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct RepeatRow {
  float const* row;
  std::size_t width;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    for (std::size_t k = 0; k < width; ++k) out[i * width + k] = row[k];
  }
};

}  // namespace

Column<float> BaseMargins(Fields const& fields, std::vector<float> const& base_score) {
  auto const width = base_score.size();
  if (fields.base_margins && fields.base_margins.Width() != width) {
    Fail("Invalid shape of base_margin. Expected: (", fields.layout->Rows(), ", ", width, ")");
  }
  Column<float> margins{fields.layout, width};
  fields.layout->Devices().Run([&](int rank, Stream& stream) {
    auto const n_rows = fields.layout->RowsOn(rank);
    if (fields.base_margins) {
      stream.CopyFrom(stream, margins.On(rank), fields.base_margins.On(rank),
                      n_rows * width * sizeof(float));
    } else {
      Buffer<float> const row{stream, base_score};
      ForEach(stream, n_rows, RepeatRow{row.Data(), width, margins.On(rank)});
    }
  });
  return margins;
}

}  // namespace shardwood
