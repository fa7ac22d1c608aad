#include "xgboost/common/xgboost_pages.h"

#include <xgboost/c_api.h>

#include <cmath>
#include <future>
#include <limits>
#include <utility>

#include "runtime/error.h"
#include "runtime/threads.h"
#include "src/data/cat_container.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/dmatrix.h"

namespace shardwood::adapter {
namespace {

MatrixPtr MakeEmptyMatrix() {
  // Inside a communicator, XGBoost's constructor would wait for the other workers. A communicator
  // belongs to a thread, and a new thread has none.
  auto made = std::async(std::launch::async, [] {
    DMatrixHandle handle = nullptr;
    if (XGDMatrixCreateFromMat(nullptr, 0, 1, 0, &handle) != 0) Fail(XGBGetLastError());
    return *std::unique_ptr<MatrixPtr>{static_cast<MatrixPtr*>(handle)};
  });
  return made.get();
}

void CopyShape(xgboost::MetaInfo const& from, xgboost::MetaInfo* to) {
  to->num_row_ = from.num_row_;
  to->num_col_ = from.num_col_;
  to->num_nonzero_ = from.num_nonzero_;
}

/// `cuts` is null unless the values are the lower edges of bins. The lowest edge is minus infinity,
/// which XGBoost cannot sketch. Its own matrices give the float below the first cut in its place.
void CopyRows(RowSource const& source, Cuts const* cuts, xgboost::SparsePage* out) {
  constexpr auto kLowestEdge = -std::numeric_limits<float>::infinity();
  auto& offsets = out->offset.HostVector();
  auto& entries = out->data.HostVector();
  offsets = {0};
  offsets.reserve(source.Rows() + 1);
  entries.reserve(source.Values());
  source.ForEachPage([&](HostPage const& page) {
    for (std::size_t row = 0; row < page.Rows(); ++row) {
      for (auto [column, value] : page.Row(row)) {
        if (cuts != nullptr && value == kLowestEdge) {
          value = std::nextafter(cuts->values[cuts->starts[column]], kLowestEdge);
        }
        entries.emplace_back(column, value);
      }
      offsets.push_back(entries.size());
    }
  });
}

}  // namespace

xgboost::DMatrix& XGBoostPages::Copy() {
  if (copy_) return *copy_;
  ThreadScope const threads{owner_->Ctx()->Threads()};
  auto copy = MakeEmptyMatrix();
  DMatrixSource const source{owner_->Ctx(), owner_, nullptr};
  auto const* const bins = source.PermanentSummary();
  // Filling the matrix's one page in place saves a second copy of the rows.
  for (auto const& page : copy->GetBatches<xgboost::SparsePage>()) {
    CopyRows(source, bins != nullptr ? &bins->cuts : nullptr,
             const_cast<xgboost::SparsePage*>(&page));
  }
  CopyShape(owner_->Info(), &copy->Info());
  return *(copy_ = std::move(copy));
}

void XGBoostPages::FollowSketchInputs(xgboost::MetaInfo* info) const {
  auto const& own = owner_->Info();
  info->weights_.HostVector() = own.weights_.ConstHostVector();
  info->group_ptr_ = own.group_ptr_;
  info->feature_types.HostVector() = own.feature_types.ConstHostVector();
}

void XGBoostPages::Save(char const* path) {
  std::scoped_lock const lock{mutex_};
  auto& info = Copy().Info();
  info = owner_->Info().Copy();
  CopyShape(owner_->Info(), &info);
  info.Cats()->Copy(owner_->Ctx(), *owner_->Info().Cats());
  if (XGDMatrixSaveBinary(&copy_, path, 0) != 0) Fail(XGBGetLastError());
}

}  // namespace shardwood::adapter
