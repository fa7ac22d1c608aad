#include "predict/few_rows.h"

#include <cstdint>

#include "predict/forest/one_launch.h"
#include "runtime/nvtx.h"

namespace shardwood::predict {
namespace {

bool IsPlainMatrix(Table const& rows) {
  if (rows.blocks.size() != 1 || !rows.recoding.codes.empty()) return false;
  auto const& [first, step, n_rows, n_columns, cuda_stream, mask_cuda_stream] = rows.blocks.front();
  if (first.type != ValueType::kFloat32 && first.type != ValueType::kFloat64) return false;
  std::int64_t const size = first.type == ValueType::kFloat32 ? sizeof(float) : sizeof(double);
  return first.present == nullptr && step == size &&
         first.stride == size * static_cast<std::int64_t>(n_columns);
}

bool AllowsOnly(Placement const& placement, Device const& owner) {
  if (placement.IsDefault()) return true;
  auto const gpus = AllowedGpus(placement);
  return owner.IsGpu() ? gpus.size() == 1 && gpus.front() == owner.Ordinal() : gpus.empty();
}

/// 0 and 1 both stand for CUDA's legacy default stream.
std::int64_t Canonical(std::int64_t cuda_stream) { return cuda_stream == 0 ? 1 : cuda_stream; }

}  // namespace

bool PredictFewRows(ExecutionContext& context, Model const& model, TreeRange const& range,
                    Placement const& placement, ResidentCall const& call) {
  auto const& forest = model.Trees();
  if (!SuitsOneLaunch(call.rows.n_rows, range.Size(), forest) || call.base_margins ||
      !IsPlainMatrix(call.rows) || !AllowsOnly(placement, *call.owner)) {
    return false;
  }
  auto const& cells = call.rows.blocks.front();
  auto const cuda_stream = Canonical(cells.cuda_stream);
  if (cells.n_columns != forest.n_features || cuda_stream != Canonical(call.out_cuda_stream)) {
    return false;
  }

  NvtxRange const nvtx{"predict few rows"};
  auto& stream = context.On(*call.owner);
  StreamScope const scope{stream};
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    shardwood::gpu::CheckOwnership(stream, cells.first.data, call.rows.name);
    shardwood::gpu::CheckOwnership(stream, call.out, "The result");
  }
#endif
  auto const trees = model.Ready(stream, range, call.base_scores);
  RunOneLaunch(stream, cuda_stream,
               {.trees = trees->view,
                .compact = trees->compact,
                .has_vector_leaves = trees->has_vector_leaves,
                .base_scores = trees->base_scores_on_device.Address(),
                .cells = cells.first.data,
                .has_doubles = cells.first.type == ValueType::kFloat64,
                .missing = call.rows.missing,
                .n_rows = static_cast<std::uint32_t>(cells.n_rows),
                .link = call.link,
                .width = PredictionWidth(call.link, forest.n_outputs),
                .out = call.out});
  CountRows(stream, cells.n_rows);
  return true;
}

}  // namespace shardwood::predict
