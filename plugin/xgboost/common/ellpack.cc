// XGBoost describes such a page by an accessor. Its header compiles only as C++17 with CUDA 12.9 or
// later, so each release's ellpack_accessor.h declares the same members again.
#include "xgboost/common/ellpack.h"

#include <array>
#include <variant>

#include "ellpack_accessor.h"
#include "runtime/error.h"
#include "src/data/ellpack_page.h"

namespace shardwood::adapter {

struct ReturnedAccessor {
  std::variant<release::EllpackAccessor<release::OneBuffer>,
               release::EllpackAccessor<release::TwoBuffers>>
      accessor;
  std::array<std::byte, 256> room;  ///< So that a larger one harms nothing before it is refused.
};

/// `EllpackPageImpl::GetDeviceEllpack`, which only a CUDA build has.
[[gnu::weak, gnu::visibility("default")]] ReturnedAccessor
GetDeviceEllpack(xgboost::EllpackPageImpl const*, xgboost::Context const*, xgboost::common::Span<xgboost::FeatureType const>) asm(
    "_ZNK7xgboost15EllpackPageImpl16GetDeviceEllpackEPKNS_7ContextENS_6common4SpanIKNS_"
    "11FeatureTypeELm18446744073709551615EEE");

bool CanLocateEllpack() { return &GetDeviceEllpack != nullptr; }

PackedBins LocateEllpack(xgboost::Context const* cpu, xgboost::EllpackPage const& page) {
  auto const refuse = [] {
    Fail("This build of XGBoost keeps a QuantileDMatrix on the GPU in a form that Shardwood does ",
         "not know. Use shardwood.ShardedDMatrix in its place.");
  };
  auto const describe = [&](auto const& accessor) {
    auto const& starts = page.Cuts().Ptrs();
    if (accessor.n_rows != page.Size() || accessor.n_features != starts.size() - 1 ||
        accessor.feature_segments != starts.data()) {
      refuse();
    }
    PackedBins bins{.first_part = accessor.buffers.first,
                    .row_symbols = static_cast<std::uint32_t>(accessor.row_stride),
                    .has_missing = accessor.null_value >> 63 == 0};
    if constexpr (requires { accessor.buffers.second; }) {
      bins.first_part_bytes = accessor.buffers.FirstBytes();
      bins.second_part = accessor.buffers.second;
    }
    accessor.DescribeSymbols(&bins);
    return bins;
  };
  auto const returned = GetDeviceEllpack(page.Impl(), cpu, {});
  if (returned.accessor.index() > 1) refuse();
  return std::visit(describe, returned.accessor);
}

}  // namespace shardwood::adapter
