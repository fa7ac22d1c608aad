#include "xgboost/common/dmatrix.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "data/hash.h"
#include "data/bins/ingest.h"
#include "runtime/error.h"
#include "runtime/threads.h"
#include "src/data/cat_container.h"
#include "src/data/ellpack_page.h"
#include "src/data/gradient_index.h"
#include "src/tree/param.h"
#include "xgboost/common/sharded_dmatrix.h"

namespace shardwood::adapter {
namespace {

static_assert(sizeof(Entry) == sizeof(xgboost::Entry));
using api::Recoding;
using Visit = std::function<void(HostPage const&)>;

/// XGBoost gives a plugin no place to store data on a DMatrix, and a matrix's address may be
/// reused. So we replace the matrix's `shared_ptr` to its categories with an equal one that has
/// this deleter. The deleter owns our shards, which are thus freed with the matrix.
struct ShardAttachment {
  std::shared_ptr<xgboost::CatContainer const> container;
  std::shared_ptr<ShardedMatrix> shards;

  void operator()(xgboost::CatContainer*) { *this = {}; }
};

template <typename T>
std::span<T const> View(xgboost::HostDeviceVector<T> const& values) {
  return values.ConstHostVector();
}

bool Ascends(std::span<Entry const> row) {
  return std::adjacent_find(row.begin(), row.end(),
                            [](Entry a, Entry b) { return a.column >= b.column; }) == row.end();
}

/// Visits `n_rows` rows in pages of bounded size, which `read(row, entries)` fills.
template <typename Offset, typename Read>
void VisitConverted(std::size_t first_row, std::size_t n_rows, Offset const* offsets,
                    Read const& read, Visit const& visit) {
  constexpr std::size_t kPageEntries = std::size_t{1} << 22;
  std::vector<Entry> entries;
  std::vector<std::uint64_t> page_offsets;
  for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
    end = std::lower_bound(offsets + begin + 1, offsets + n_rows, offsets[begin] + kPageEntries) -
          offsets;
    page_offsets.clear();
    for (auto row = begin; row <= end; ++row) page_offsets.push_back(offsets[row] - offsets[begin]);
    entries.resize(page_offsets.back());
    ParallelFor(end - begin, 512, [&](std::size_t row) {
      std::span const out{entries.data() + page_offsets[row],
                          entries.data() + page_offsets[row + 1]};
      read(begin + row, out);
      if (Ascends(out)) return;
      std::sort(out.begin(), out.end(), [](Entry a, Entry b) { return a.column < b.column; });
      if (Ascends(out)) return;
      Fail("Row ", first_row + begin + row,
           " holds two values for one column. For a SciPy matrix, ",
           "call sum_duplicates() first.");
    });
    visit({first_row + begin, page_offsets, entries.data()});
  }
}

bool EachRowAscends(HostPage const& page) {
  std::atomic<bool> ascends{true};
  ParallelFor(page.Rows(), 4096, [&](std::size_t row) {
    if (!Ascends(page.Row(row))) ascends = false;
  });
  return ascends;
}

void VisitRaw(xgboost::SparsePage const& page, Recoding const& recoding, Visit const& visit) {
  auto const offsets = View(page.offset);
  HostPage const stored{page.base_rowid, offsets,
                        reinterpret_cast<Entry const*>(View(page.data).data())};
  if (page.Size() == 0) return;
  if (recoding.starts.empty() && EachRowAscends(stored)) return visit(stored);
  auto const read = [&](std::size_t row, std::span<Entry> out) {
    std::transform(stored.Row(row).begin(), stored.Row(row).end(), out.begin(), [&](Entry entry) {
      return Entry{entry.column, recoding(entry.column, entry.value)};
    });
  };
  VisitConverted(page.base_rowid, page.Size(), offsets.data(), read, visit);
}

void VisitBinned(xgboost::GHistIndexMatrix const& page, std::size_t first_row,
                 std::vector<std::uint8_t> const& categorical, Recoding const& recoding,
                 Visit const& visit) {
  auto const& starts = page.cut.Ptrs();
  auto const& cuts = page.cut.Values();
  std::vector<Entry> of_bin(cuts.size());
  for (std::uint32_t column = 0; column < categorical.size(); ++column) {
    for (auto bin = starts[column]; bin < starts[column + 1]; ++bin) {
      of_bin[bin] = {column, categorical[column] != 0
                                 ? recoding(column, cuts[bin])
                                 : xgboost::common::HistogramCuts::NumericBinLowerBound(
                                       starts, cuts, column, static_cast<xgboost::bst_bin_t>(bin))};
    }
  }
  auto const read = [&](std::size_t row, std::span<Entry> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = of_bin[page.index[page.row_ptr[row] + i]];
  };
  VisitConverted(first_row, page.Size(), page.row_ptr.data(), read, visit);
}

xgboost::BatchParam BinsOfSize(int max_bin) {
  return {max_bin, xgboost::tree::TrainParam::DftSparseThreshold()};
}

/// Whether a matrix without raw values has its bins on a GPU, as only a CUDA build's can.
bool IsBinnedOnGpu(xgboost::DMatrix const& matrix) {
  return matrix.PageExists<xgboost::EllpackPage>();
}

/// Copies one page of bins from a GPU. XGBoost's own copy of an in-memory matrix would last as long
/// as the matrix, and would have one byte a cell unless the first to ask for it named `max_bin`.
xgboost::GHistIndexMatrix CopyToHost(xgboost::Context const* cpu, xgboost::MetaInfo const& info,
                                     xgboost::EllpackPage const& page) {
  auto const& starts = page.Cuts().Ptrs();
  std::uint32_t most_bins = 1;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    most_bins = std::max(most_bins, starts[i] - starts[i - 1]);
  }
  // XGBoost can only convert a page that is a whole matrix, so an external-memory page poses as
  // one.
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
  static std::mutex mutex;
  std::scoped_lock const lock{mutex};
  auto container = info.CatsShared();
  if (auto const* attachment = std::get_deleter<ShardAttachment>(container))
    return attachment->shards;
  auto shards = std::make_shared<ShardedMatrix>();
  auto* const address = const_cast<xgboost::CatContainer*>(container.get());
  const_cast<xgboost::MetaInfo&>(info).Cats(
      {address, ShardAttachment{std::move(container), shards}});
  return shards;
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
  if (dynamic_cast<ShardedDMatrix const*>(matrix) != nullptr) keeper_ = ShardsOf(matrix->Info());
  auto const* categories = matrix->Info().Cats();
  // `NeedRecode` reads a member whose place depends on how XGBoost was built. Recoding a matrix
  // that was built against the model's categories changes nothing, so it need not be asked.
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

FeatureSummary const* DMatrixSource::Resolution() const {
  if (!keeper_) return nullptr;
  if (keeper_->Kept() == nullptr) Fail("This ShardedDMatrix has not been filled.");
  return &keeper_->Kept()->Summary();
}

void DMatrixSource::ForEachPage(Visit const& visit) const {
  if (Rows() == 0) return;
  if (Resolution() != nullptr) {
    std::scoped_lock const lock{keeper_->Mutex()};
    return Decode(*keeper_->Kept(), recoding_, visit);
  }
  if (matrix_->PageExists<xgboost::SparsePage>()) {
    for (auto const& page : matrix_->GetBatches<xgboost::SparsePage>()) {
      VisitRaw(page, recoding_, visit);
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

Cuts DMatrixSource::OwnCuts(int max_bin) const {
  if (auto const* bins = Resolution()) return bins->cuts;
  Cuts cuts;
  if (matrix_->PageExists<xgboost::SparsePage>()) return cuts;
  auto const wanted = BinsOfSize(max_bin);
  // The iterators of external memory must run to their end.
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

std::size_t DMatrixSource::Variant() const {
  auto const categorical = Categorical();
  return HashOf(std::span{recoding_.codes}) + 3 * HashOf(std::span{categorical});
}

}  // namespace shardwood::adapter
