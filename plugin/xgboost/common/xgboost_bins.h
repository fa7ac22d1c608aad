// Reads a matrix of XGBoost's that has only bins, such as a QuantileDMatrix. Its values are those
// of `EntryOfEachBin`.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <functional>
#include <memory>
#include <vector>

#include "data/input/recoding.h"
#include "data/input/source.h"

namespace shardwood::adapter {

/// The functions are those of `RowSource`.
class XGBoostBins {
 public:
  XGBoostBins(xgboost::Context const* ctx, xgboost::DMatrix* matrix) : ctx_{ctx}, matrix_{matrix} {}

  void ForEachPage(std::vector<std::uint8_t> const& categorical, Recoding const& recoding,
                   std::function<void(HostPage const&)> const& visit) const;
  void ForEachChunk(std::vector<std::uint8_t> const& categorical, Recoding const& recoding,
                    std::function<void(Chunk const&)> const& visit) const;
  [[nodiscard]] Cuts ExistingCuts(int max_bin) const;

 private:
  using Visit = std::function<void(xgboost::GHistIndexMatrix const&, std::size_t first_row)>;
  void ForEachPageOnHost(Visit const& visit) const;
  void ForEachChunkOnGpu(std::vector<std::uint8_t> const& categorical, Recoding const& recoding,
                         std::function<void(Chunk const&)> const& visit) const;

  xgboost::Context const* ctx_;
  xgboost::DMatrix* matrix_;
  /// Of a matrix that is a single page on a GPU. Binning reads it several times.
  mutable std::shared_ptr<xgboost::GHistIndexMatrix> host_copy_;
};

}  // namespace shardwood::adapter
