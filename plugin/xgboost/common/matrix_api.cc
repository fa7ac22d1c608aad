// The functions of shardwood/matrix.h.
#include <xgboost/json.h>
#include <xgboost/linalg.h>

#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "data/sketch/sketch.h"
#include "runtime/error.h"
#include "runtime/math.h"
#include "shardwood/matrix.h"
#include "xgboost/common/array_interface.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/chunk_source.h"
#include "xgboost/common/sharded_dmatrix.h"

namespace shardwood::adapter {
namespace {

using xgboost::get;
using xgboost::Json;

/// Owns a ShardedDMatrix, and remembers its chunks from one call to the next.
struct PlannedMatrix {
  ChunkPlan plan;

  void operator()(xgboost::DMatrix* matrix) const { delete matrix; }
};

ChunkPlan const& PlanOf(MatrixPtr const& matrix, char const* function) {
  auto const* const planned = std::get_deleter<PlannedMatrix>(matrix);
  if (planned == nullptr) Fail(function, " needs a matrix from ShardwoodDMatrixCreate.");
  return planned->plan;
}

Kept KeptBy(Json const& config) {
  auto const* const given = Optional(config, "keeps");
  auto const name = given != nullptr ? get<xgboost::String const>(*given) : "bins";
  if (name == "bins") return Kept::kBins;
  if (name == "quantiles") return Kept::kQuantiles;
  if (name == "values") return Kept::kValues;
  Fail("\"keeps\" is '", name, "', but must be bins, quantiles or values.");
}

MatrixPtr Create(Json const& config) {
  ChunkPlan plan{{},
                 get<xgboost::Number const>(Required(config, "missing")),
                 get<xgboost::Boolean const>(Required(config, "unstable"))
                     ? SourceChecks::kValuesAndPasses
                     : SourceChecks::kValues};
  std::size_t n_rows = 0;
  for (auto const& rows : get<xgboost::Array const>(Required(config, "chunk_rows"))) {
    n_rows += plan.rows.emplace_back(AsCount(rows));
  }
  auto const n_columns = AsCount(Required(config, "n_columns"));
  if (n_columns == 0 || n_columns > kMaxTotalBins) {
    Fail("The data has ", n_columns, " columns, but must have from 1 to ", kMaxTotalBins, ".");
  }
  auto const max_bin = get<xgboost::Integer const>(Required(config, "max_bin"));
  if (max_bin < 0 || max_bin == 1 || std::cmp_greater(max_bin, kMaxTotalBins)) {
    Fail("max_bin is ", max_bin, ", but must be from 2 to ", kMaxTotalBins, ".");
  }
  xgboost::Args args;
  for (auto const& [name, text] : get<xgboost::Object const>(Required(config, "params"))) {
    args.emplace_back(name, get<xgboost::String const>(text));
  }
  api::ShardParam param;
  param.Update(args);
  xgboost::Context ctx;
  ctx.Init(xgboost::Args{
      {"nthread", std::to_string(get<xgboost::Integer const>(Required(config, "nthread")))}});

  MatrixPtr matrix{
      new ShardedDMatrix{ctx, param.Parse(), static_cast<int>(max_bin), KeptBy(config)},
      PlannedMatrix{std::move(plan)}};
  auto& info = matrix->Info();
  info.num_row_ = n_rows;
  info.num_col_ = n_columns;
  info.num_nonzero_ = AsCount(Required(config, "n_values"));
  return matrix;
}

/// As XGBoost exports them: a numeric feature's cuts begin with minus infinity.
void ExportCuts(Cuts const& cuts, std::vector<std::uint8_t> const& categorical,
                char const** out_indptr, char const** out_data) {
  thread_local std::vector<std::uint64_t> indptr;
  thread_local std::vector<float> values;
  thread_local std::string indptr_text;
  thread_local std::string values_text;
  indptr = {0};
  values.clear();
  for (std::size_t feature = 0; feature < cuts.Features(); ++feature) {
    if (categorical[feature] == 0) values.push_back(-std::numeric_limits<float>::infinity());
    auto const* const first = cuts.values.data() + cuts.starts[feature];
    values.insert(values.end(), first, first + cuts.Bins(feature));
    indptr.push_back(values.size());
  }
  indptr_text = xgboost::linalg::Make1dInterface(indptr.data(), indptr.size());
  values_text = xgboost::linalg::Make1dInterface(values.data(), values.size());
  *out_indptr = indptr_text.c_str();
  *out_data = values_text.c_str();
}

}  // namespace

XGB_DLL int ShardwoodDMatrixCreate(char const* config, DMatrixHandle* out) {
  return Guarded([&] {
    CheckNotNull(config, out);
    *out = new MatrixPtr{Create(ParseJson(config))};
  });
}

XGB_DLL int ShardwoodDMatrixFill(DMatrixHandle matrix, DMatrixHandle ref,
                                 ShardwoodChunkCallback* chunks,
                                 ShardwoodProgressCallback* progress, void* user) {
  return Guarded([&] {
    CheckNotNull(matrix, chunks);
    auto const& handle = MatrixOf(matrix);
    auto const& plan = PlanOf(handle, "ShardwoodDMatrixFill");
    auto& sharded = static_cast<ShardedDMatrix&>(*handle);
    auto const context = sharded.AcquireContext();
    sharded.Fill(*context, ChunkSource{*context, handle.get(), plan, {chunks, progress, user}},
                 ref != nullptr ? MatrixOf(ref).get() : nullptr);
  });
}

XGB_DLL int ShardwoodDMatrixSetLabels(DMatrixHandle matrix, char const* labels) {
  return Guarded([&] {
    CheckNotNull(matrix, labels);
    auto const& handle = MatrixOf(matrix);
    (void)PlanOf(handle, "ShardwoodDMatrixSetLabels");
    auto& sharded = static_cast<ShardedDMatrix&>(*handle);
    auto const context = sharded.AcquireContext();
    sharded.SetLabels(ParseChunk(*context, ParseJson(labels), kMissing, {}));
  });
}

XGB_DLL int ShardwoodDMatrixSaveBinary(DMatrixHandle matrix, char const* path, int silent) {
  ShardedDMatrix* sharded = nullptr;
  auto const status = Guarded([&] {
    sharded = dynamic_cast<ShardedDMatrix*>(MatrixOf(matrix).get());
    if (sharded != nullptr) sharded->Save(&Deref(path));
  });
  return status != 0 || sharded != nullptr ? status : XGDMatrixSaveBinary(matrix, path, silent);
}

XGB_DLL int ShardwoodDMatrixGetQuantileCut(DMatrixHandle matrix, char const* config,
                                           char const** out_indptr, char const** out_data) {
  bool is_ours = false;
  auto const status = Guarded([&] {
    CheckNotNull(matrix, out_indptr, out_data);
    auto const* const source = MatrixOf(matrix).get();
    auto const shards = ShardsOf(source->Info());
    std::scoped_lock const lock{shards->Mutex()};
    if (auto const* kept = shards->PermanentBins()) {
      ExportCuts(static_cast<ShardedDMatrix const*>(source)->PublicCuts(),
                 kept->Summary().categorical, out_indptr, out_data);
      is_ours = true;
    } else if (auto const* bins = shards->LastBins();
               bins != nullptr && source->PageExists<xgboost::SparsePage>()) {
      ExportCuts(bins->Summary().cuts, bins->Summary().categorical, out_indptr, out_data);
      is_ours = true;
    }
  });
  return status != 0 || is_ours ? status
                                : XGDMatrixGetQuantileCut(matrix, config, out_indptr, out_data);
}

}  // namespace shardwood::adapter
