// The members of XGBoost 3.4's `EllpackAccessorImpl`. See common/ellpack.cc.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/input/packed_bins.h"

namespace shardwood::adapter::release {

/// `CompressedIterator`
struct OneBuffer {
  std::uint8_t const* first;
  std::uint32_t symbol_bits;
};

/// `DoubleCompressedIter`
struct TwoBuffers {
  std::uint8_t const* first;
  std::uint8_t const* second;
  std::size_t first_size;
  std::uint32_t symbol_bits;

  [[nodiscard]] std::size_t FirstBytes() const { return first_size; }
};

template <typename Buffers>
struct EllpackAccessor {
  std::uint64_t null_value;  ///< Its top bit says that no value is missing.
  std::uint64_t row_stride;
  std::uint64_t base_rowid;
  std::uint64_t n_rows;
  std::uint32_t n_features;
  Buffers buffers;
  std::uint32_t const* feature_segments;
  std::size_t spans[4];

  void DescribeSymbols(PackedBins* page) const {
    page->padding_bytes = 8;
    page->row_bits = page->row_symbols * buffers.symbol_bits;
    page->missing_symbol = static_cast<std::uint32_t>(null_value);
  }
};

}  // namespace shardwood::adapter::release
