#include "xgboost/common/dmatrix.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "data/bins/decode.h"
#include "data/hash.h"
#include "data/input/sparse_rows.h"
#include "data/kept_values.h"
#include "runtime/error.h"
#include "src/data/cat_container.h"
#include "src/data/ellpack_page.h"
#include "src/data/gradient_index.h"
#include "src/tree/param.h"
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

  void operator()(xgboost::CatContainer*) { *this = {}; }
};

std::mutex attachment_mutex;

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

/// Visits the rows of a page of XGBoost's bins, with the values of `EntryOfEachBin`.
void VisitBinned(xgboost::GHistIndexMatrix const& page, std::size_t first_row,
                 std::vector<std::uint8_t> const& categorical, Recoding const& recoding,
                 Visit const& visit) {
  auto const of_bin = EntryOfEachBin({page.cut.Ptrs(), page.cut.Values()}, categorical, recoding);
  auto const size_of = [&](std::size_t row) { return page.row_ptr[row + 1] - page.row_ptr[row]; };
  auto const read = [&](std::size_t row, std::span<Entry> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = of_bin[page.index[page.row_ptr[row] + i]];
  };
  ForEachSortedPage(first_row, page.Size(), categorical.size(), size_of, read, visit);
}

xgboost::BatchParam BinsOfSize(int max_bin) {
  return {max_bin, xgboost::tree::TrainParam::DftSparseThreshold()};
}

/// Whether a matrix without raw values has its bins on a GPU, as only a CUDA build's can.
bool IsBinnedOnGpu(xgboost::DMatrix const& matrix) {
  return matrix.PageExists<xgboost::EllpackPage>();
}

/// Copies one page of bins from a GPU. We do not ask the matrix for its own copy in host memory,
/// for two reasons. That copy would last as long as the matrix. And its cells would have only one
/// byte, too few for some bins, unless the first caller to ask for it had named `max_bin`.
xgboost::GHistIndexMatrix CopyToHost(xgboost::Context const* cpu, xgboost::MetaInfo const& info,
                                     xgboost::EllpackPage const& page) {
  auto const& starts = page.Cuts().Ptrs();
  std::uint32_t most_bins = 1;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    most_bins = std::max(most_bins, starts[i] - starts[i - 1]);
  }
  // XGBoost can only convert a page that is a whole matrix. So a page of external memory is made
  // to look like one: it gets a shape of its own, and starts at row 0 until this function returns.
  xgboost::MetaInfo page_info;
  page_info.num_row_ = page.Size();
  page_info.num_nonzero_ = std::min<std::size_t>(info.num_nonzero_, page.Size() * info.num_col_);
  auto const restore = [first_row = page.BaseRowId()](xgboost::EllpackPage* moved) {
    moved->SetBaseRowId(first_row);
  };
  std::unique_ptr<xgboost::EllpackPage, decltype(restore)> const moved{
      const_cast<xgboost::EllpackPage*>(&page), restore};
  moved->SetBaseRowId(0);
  return {cpu, page_info, page, BinsOfSize(static_cast<int>(most_bins))};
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
    : ctx_{ctx}, matrix_{matrix} {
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
  auto const cpu = CpuContext();
  auto const categorical = Categorical();
  if (IsBinnedOnGpu(*matrix_)) {
    for (auto const& page : matrix_->GetBatches<xgboost::EllpackPage>(matrix_->Ctx(), {})) {
      VisitBinned(CopyToHost(&cpu, matrix_->Info(), page), page.BaseRowId(), categorical, recoding_,
                  visit);
    }
    return;
  }
  for (auto const& page : matrix_->GetBatches<xgboost::GHistIndexMatrix>(&cpu, {})) {
    VisitBinned(page, page.base_rowid, categorical, recoding_, visit);
  }
}

void DMatrixSource::ForEachChunk(std::function<void(Chunk const&)> const& visit) const {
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
  Cuts cuts;
  if (matrix_->PageExists<xgboost::SparsePage>()) return cuts;
  auto const wanted = BinsOfSize(max_bin);
  // All pages have the same cuts, but an iterator over external memory must run to its end.
  if (IsBinnedOnGpu(*matrix_)) {
    for (auto const& page : matrix_->GetBatches<xgboost::EllpackPage>(matrix_->Ctx(), wanted)) {
      if (cuts.values.empty()) cuts = {page.Cuts().Ptrs(), page.Cuts().Values()};
    }
    return cuts;
  }
  auto const cpu = CpuContext();
  for (auto const& page : matrix_->GetBatches<xgboost::GHistIndexMatrix>(&cpu, wanted)) {
    if (cuts.values.empty()) cuts = {page.cut.Ptrs(), page.cut.Values()};
  }
  return cuts;
}

std::size_t DMatrixSource::EncodingHash() const {
  auto const categorical = Categorical();
  return HashOf(std::span{recoding_.codes}) + 3 * HashOf(std::span{categorical});
}

}  // namespace shardwood::adapter
