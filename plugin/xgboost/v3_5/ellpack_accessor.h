// The members of XGBoost 3.5's `EllpackAccessorImpl`. See common/ellpack.cc.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/input/packed_bins.h"

namespace shardwood::adapter::release {

/// A pointer to words.
struct OneBuffer {
  std::uint8_t const* first;
};

/// `DoubleEllpackWords`
struct TwoBuffers {
  std::uint8_t const* first;
  std::uint8_t const* second;
  std::size_t first_size;

  [[nodiscard]] std::size_t FirstBytes() const { return first_size * sizeof(std::uint32_t); }
};

template <typename Buffers>
struct EllpackAccessor {
  std::uint64_t null_value;  ///< Its top bit says that no value is missing.
  Buffers buffers;
  PackedField const* fields;
  std::uint32_t row_bits;
  std::uint64_t row_stride;
  std::uint64_t base_rowid;
  std::uint64_t n_rows;
  std::uint32_t n_features;
  std::uint32_t const* feature_segments;
  std::size_t spans[4];

  void DescribeSymbols(PackedBins* page) const {
    page->row_bits = row_bits;
    page->fields = fields;
  }
};

}  // namespace shardwood::adapter::release
