#include <algorithm>
#include <vector>

#include "objective/weighted_sum.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct WriteNegativeZero {
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const { out[i] = -0.0F; }
};

struct Term {
  float const* values;
};

struct AddTerms {
  Term const* terms;
  float const* factors;
  std::size_t n_terms;
  std::size_t width;
  float* sums;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const* const own_factors = factors + i % width;
    auto sum = sums[i];
#pragma unroll 8
    for (std::size_t term = 0; term < n_terms; ++term) {
      sum += terms[term].values[i] * own_factors[term * width];
    }
    sums[i] = sum;
  }
};

}  // namespace

Column<float> EmptySums(LayoutPtr const& layout, std::size_t width) {
  Column<float> sums{layout, width};
  layout->Devices().Run([&](int rank, Stream& stream) {
    ForEach(stream, layout->RowsOn(rank) * width, WriteNegativeZero{sums.On(rank)});
  });
  return sums;
}

void AddWeightedColumns(std::span<Column<float> const* const> terms, std::span<float const> factors,
                        Column<float>* sums) {
  if (terms.empty()) return;
  sums->Rows()->Devices().Run([&](int rank, Stream& stream) {
    std::vector<Term> addresses;
    for (auto const* const term : terms) addresses.push_back({term->On(rank)});
    Buffer<Term> const own_terms{stream, addresses};
    Buffer<float> const own_factors{stream, factors};
    // A CPU follows only a few arrays at a time well.
    auto const at_once = stream.IsGpu() ? terms.size() : 8;
    auto const width = sums->Width();
    for (std::size_t first = 0; first < terms.size(); first += at_once) {
      ForEach(stream, sums->Rows()->RowsOn(rank) * width,
              AddTerms{own_terms.Data() + first, own_factors.Data() + first * width,
                       std::min(at_once, terms.size() - first), width, sums->On(rank)});
    }
  });
}

}  // namespace shardwood
