#include "api/host_labels.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "runtime/error.h"

namespace shardwood::api {

void ReserveHugePages(std::vector<float>* values, std::size_t size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  values->reserve(size);
  void* first = values->data();
  auto bytes = size * sizeof(float);
  if (std::align(kHugePage, kHugePage, first, bytes) == nullptr) return;
  madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only advice: it may be refused.
}

std::vector<float> ReadLabels(ChunkArrays const& arrays) {
  constexpr std::size_t kPieceValues = std::size_t{1} << 21;
  auto const n_rows = arrays.Rows();
  auto const width = arrays.Columns();
  std::vector<float> values;
  ReserveHugePages(&values, n_rows * width);
  for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
    end = std::min(n_rows, begin + DivRoundUp(kPieceValues, width));
    values.resize(end * width);
    auto const piece = std::span{values}.subspan(begin * width);
    arrays.ReadToHost(begin, end, {0, width}, piece.data());
    if (!std::ranges::all_of(piece, [](float value) { return std::isfinite(value); })) {
      Fail("Label contains NaN, infinity or a value too large.");
    }
  }
  return values;
}

}  // namespace shardwood::api
