// XGBoost's own pages for a ShardedDMatrix, which XGBoost's updaters and predictors read.
#pragma once

#include <xgboost/data.h>

#include <memory>
#include <mutex>

namespace shardwood::adapter {

/// A copy of a matrix's rows in one of XGBoost's own matrices, which then makes every other kind of
/// page from them. The copy is made when the first page is asked for. Any thread may use this.
class XGBoostPages {
 public:
  /// `owner` holds this object.
  explicit XGBoostPages(xgboost::DMatrix* owner) : owner_{owner} {}

  /// Returns what `get` returns for XGBoost's matrix.
  template <typename Get>
  auto Read(Get const& get) {
    std::scoped_lock const lock{mutex_};
    return get(Copy());
  }

  /// The same for pages of bins, which also depend on the owner's weights and feature types.
  template <typename Get>
  auto ReadBins(Get const& get) {
    return Read([&](xgboost::DMatrix& copy) {
      FollowSketchInputs(&copy.Info());
      return get(copy);
    });
  }

  template <typename Page>
  [[nodiscard]] bool Has() const {
    std::scoped_lock const lock{mutex_};
    return copy_ && copy_->PageExists<Page>();
  }

  /// Writes XGBoost's binary file, with all fields of the owner.
  void Save(char const* path);

 private:
  xgboost::DMatrix& Copy();
  void FollowSketchInputs(xgboost::MetaInfo* info) const;

  xgboost::DMatrix* owner_;
  mutable std::mutex mutex_;
  std::shared_ptr<xgboost::DMatrix> copy_;
};

}  // namespace shardwood::adapter
