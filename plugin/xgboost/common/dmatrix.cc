#include "xgboost/common/dmatrix.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "data/bins/decode.h"
#include "data/hash.h"
#include "data/input/gpu_sparse_rows.h"
#include "data/input/sparse_rows.h"
#include "data/kept_values.h"
#include "runtime/error.h"
#include "runtime/fork_safe_mutex.h"
#include "src/data/cat_container.h"
#include "xgboost/common/sharded_dmatrix.h"

namespace shardwood::adapter {
namespace {

static_assert(sizeof(Entry) == sizeof(xgboost::Entry));
using Visit = std::function<void(HostPage const&)>;

/// XGBoost gives a plugin no place to store data on a DMatrix, and a matrix's address may be
/// reused. So we replace the matrix's `shared_ptr` to its categories with an equal one that has
/// this deleter. The deleter owns our shards, which are thus freed with the matrix.
struct ShardAttachment {
  std::shared_ptr<xgboost::CatContainer const> container;
  std::shared_ptr<ShardedMatrix> shards;
  bool has_reference = false;

  void operator()(xgboost::CatContainer*) { *this = {}; }
};

ForkSafeMutex attachment_mutex;

template <typename T>
std::span<T const> View(xgboost::HostDeviceVector<T> const& values) {
  return values.ConstHostVector();
}

void VisitRaw(xgboost::SparsePage const& page, std::size_t n_columns, Recoding const& recoding,
              Visit const& visit) {
  HostPage const stored{page.base_rowid, View(page.offset),
                        reinterpret_cast<Entry const*>(View(page.data).data())};
  if (page.Size() == 0) return;
  // Usually XGBoost's own memory is what the engine needs, and nothing is copied.
  if (recoding.Empty() && IsValidPage(stored, n_columns)) return visit(stored);
  auto const size_of = [&](std::size_t row) { return stored.Row(row).size(); };
  auto const read = [&](std::size_t row, std::span<Entry> out) {
    std::ranges::transform(stored.Row(row), out.begin(), [&](Entry entry) {
      auto const column = CheckedColumn(stored.first_row + row, entry.column, n_columns);
      return Entry{column, recoding(column, entry.value)};
    });
  };
  ForEachSortedPage(stored.first_row, stored.Rows(), n_columns, size_of, read, visit);
}

/// Visits a matrix that XGBoost has made of GPU arrays where it lies, and returns true. XGBoost
/// writes such rows in the order of their columns, which it does not promise for any that the host
/// has had.
bool VisitOnGpu(xgboost::DMatrix* matrix, std::function<void(Chunk const&)> const& visit) {
  if (!matrix->Ctx()->IsCUDA() || !matrix->SingleColBlock()) return false;
  bool has_visited = false;
  for (auto const& page : matrix->GetBatches<xgboost::SparsePage>()) {
    if (page.data.HostCanRead() || VisibleGpus() == 0) continue;
    // XGBoost leaves the offsets on the host. Asking for their pointer uploads them.
    VisitSparseRowsOnGpu(
        page.data.Device().ordinal,
        {page.Size(), matrix->Info().num_col_, nullptr, page.offset.ConstDevicePointer(),
         reinterpret_cast<Entry const*>(page.data.ConstDevicePointer())},
        visit);
    has_visited = true;
  }
  return has_visited;
}

}  // namespace

Recoding RecodingOf(xgboost::Context const* ctx, enc::HostColumnsView const& names,
                    xgboost::CatContainer const& model_categories) {
  if (!model_categories.HasCategorical()) return {};
  auto const cpu = ctx->MakeCPU();
  return {{names.feature_segments.begin(), names.feature_segments.end()},
          std::get<1>(xgboost::cpu_impl::MakeCatAccessor(&cpu, names, &model_categories))};
}

std::shared_ptr<ShardedMatrix> ShardsOf(xgboost::MetaInfo const& info) {
  std::scoped_lock const lock{attachment_mutex};
  auto container = info.CatsShared();
  if (auto const* attachment = std::get_deleter<ShardAttachment>(container)) {
    return attachment->shards;
  }
  auto shards = std::make_shared<ShardedMatrix>();
  auto* const address = const_cast<xgboost::CatContainer*>(container.get());
  const_cast<xgboost::MetaInfo&>(info).Cats(
      {address, ShardAttachment{std::move(container), shards}});
  return shards;
}

void ExpireFields(xgboost::MetaInfo const& info) {
  std::scoped_lock const lock{attachment_mutex};
  // A matrix that Shardwood has never used gets no attachment from this.
  if (auto const* attachment = std::get_deleter<ShardAttachment>(info.CatsShared())) {
    attachment->shards->HostHashes().Expire();
  }
}

void NoteReference(xgboost::MetaInfo const& info) {
  ShardsOf(info);
  std::scoped_lock const lock{attachment_mutex};
  std::get_deleter<ShardAttachment>(info.CatsShared())->has_reference = true;
}

bool HasReference(xgboost::MetaInfo const& info) {
  std::scoped_lock const lock{attachment_mutex};
  auto const* const attachment = std::get_deleter<ShardAttachment>(info.CatsShared());
  return attachment != nullptr && attachment->has_reference;
}

HostFields FieldsOf(xgboost::MetaInfo const& info) {
  return {info.num_row_,
          View(*info.labels.Data()),
          View(info.weights_),
          View(info.labels_lower_bound_),
          View(info.labels_upper_bound_),
          View(*info.base_margin_.Data()),
          info.group_ptr_};
}

api::MatrixView ViewOf(xgboost::MetaInfo const& info) {
  return {ShardsOf(info), FieldsOf(info), info.num_col_, info.num_nonzero_};
}

DMatrixSource::DMatrixSource(xgboost::Context const* ctx, xgboost::DMatrix* matrix,
                             xgboost::CatContainer const* model_categories)
    : matrix_{matrix}, bins_{ctx, matrix} {
  if (dynamic_cast<ShardedDMatrix const*>(matrix) != nullptr) sharded_ = ShardsOf(matrix->Info());
  auto const* categories = matrix->Info().Cats();
  // XGBoost would ask `NeedRecode` first, but that reads a member whose offset depends on how
  // XGBoost was built. We do without it: where no recoding is needed, it changes no code.
  if (model_categories == nullptr || !categories->HasCategorical()) return;
  auto recoding = RecodingOf(ctx, categories->HostView(), *model_categories);
  if (recoding.ChangesSomeCode()) recoding_ = std::move(recoding);
}

std::vector<std::uint8_t> DMatrixSource::Categorical() const {
  std::vector<std::uint8_t> flags(Columns());
  auto const types = View(matrix_->Info().feature_types);
  for (std::size_t column = 0; column < std::min(types.size(), flags.size()); ++column) {
    flags[column] = types[column] == xgboost::FeatureType::kCategorical ? 1 : 0;
  }
  return flags;
}

FeatureSummary const* DMatrixSource::DecodedFrom() const {
  auto const* const bins = PermanentSummary();
  bool const is_exact =
      bins != nullptr && static_cast<ShardedDMatrix const*>(matrix_)->Keeps() == Kept::kBins;
  return is_exact ? bins : nullptr;
}

std::vector<float> DMatrixSource::ValueOfEachBin() const {
  std::vector<float> values;
  if (auto const* const bins = PermanentSummary()) {
    for (auto const entry : EntryOfEachBin(bins->cuts, bins->categorical, recoding_)) {
      values.push_back(entry.value);
    }
  }
  return values;
}

FeatureSummary const* DMatrixSource::PermanentSummary() const {
  if (!sharded_ || KeptValues() != nullptr) return nullptr;
  if (sharded_->PermanentBins() == nullptr) Fail("This ShardedDMatrix has not been filled.");
  return &sharded_->PermanentBins()->Summary();
}

void DMatrixSource::ForEachPage(Visit const& visit) const {
  if (Rows() == 0) return;
  if (sharded_) {
    std::scoped_lock const lock{sharded_->Mutex()};
    if (PermanentSummary() == nullptr) return ForEachPageOf(*KeptValues(), recoding_, visit);
    return Decode(*sharded_->PermanentBins(), recoding_, visit);
  }
  if (matrix_->PageExists<xgboost::SparsePage>()) {
    for (auto const& page : matrix_->GetBatches<xgboost::SparsePage>()) {
      VisitRaw(page, Columns(), recoding_, visit);
    }
    return;
  }
  bins_.ForEachPage(Categorical(), recoding_, visit);
}

void DMatrixSource::ForEachChunk(std::function<void(Chunk const&)> const& visit) const {
  if (Rows() == 0) return;
  if (!sharded_ && !matrix_->PageExists<xgboost::SparsePage>()) {
    return bins_.ForEachChunk(Categorical(), recoding_, visit);
  }
  if (!sharded_ && !Recodes() && VisitOnGpu(matrix_, visit)) return;
  if (KeptValues() == nullptr) return RowSource::ForEachChunk(visit);
  std::scoped_lock const lock{sharded_->Mutex()};
  if (KeptValues()->Sparse()) return RowSource::ForEachChunk(visit);
  ForEachChunkOf(*KeptValues(), recoding_, visit);
}

bool DMatrixSource::VisitKeptValues(std::function<void(RawMatrix const&)> const& visit) const {
  if (KeptValues() == nullptr || Recodes()) return false;
  std::scoped_lock const lock{sharded_->Mutex()};
  if (KeptValues()->Sparse()) return false;
  visit(*KeptValues());
  return true;
}

Cuts DMatrixSource::ExistingCuts(int max_bin) const {
  if (auto const* bins = PermanentSummary()) return bins->cuts;
  return matrix_->PageExists<xgboost::SparsePage>() ? Cuts{} : bins_.ExistingCuts(max_bin);
}

std::size_t DMatrixSource::EncodingHash() const {
  auto const categorical = Categorical();
  return HashOf(std::span{recoding_.codes}) + 3 * HashOf(std::span{categorical});
}

}  // namespace shardwood::adapter
