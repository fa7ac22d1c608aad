// Every kind of prediction of one booster. Results are in host memory unless they say otherwise.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "api/booster_state.h"
#include "api/model_view.h"
#include "data/layout/column.h"
#include "data/raw.h"
#include "predict/model.h"
#include "predict/pipeline/context_pool.h"
#include "predict/pipeline/device_rows.h"
#include "predict/pipeline/host_rows.h"

namespace shardwood::api {

/// Each row's margins before the first tree: its base margins, or else the model's base scores.
void StartMargins(ModelView const& model, HostFields const& fields, std::vector<float>* out);

enum class Explanation : std::uint8_t { kContributions, kInteractions };

/// Keeps its own copy of the model. Any number of threads may predict at once.
class Predictor {
 public:
  explicit Predictor(std::shared_ptr<BoosterState const> state) : state_{std::move(state)} {}

  /// The model has changed other than by growing: drops the copy.
  void ForgetModel();

  /// Queues adding the trees, in order, to [row][output] margins on the shards.
  void AddTrees(ModelView const& model, TreeSelection trees, RawMatrix const& rows,
                Column<float>* margins) const;
  /// Adds them to margins in host memory. The rows pass through the devices and do not stay.
  void AddTrees(ModelView const& model, TreeSelection trees, RowSource const& rows,
                std::span<float> margins) const;

  /// Gives the margins of the rows that `feed` passes to the pipeline.
  void PredictInPlace(ModelView const& model, TreeSelection trees, HostFields const& fields,
                      std::size_t n_columns,
                      std::function<void(predict::HostRowPipeline const&)> const& feed,
                      std::vector<float>* out) const;
  /// For arrays on a GPU, where the result goes too. It waits for their streams.
  void PredictOnGpu(ModelView const& model, TreeSelection trees, predict::ResidentCall call) const;

  /// Gives [row][tree] leaf ids for the first `n_trees` trees.
  void PredictLeaves(ModelView const& model, int n_trees, RowSource const& rows,
                     std::vector<float>* out) const;
  /// Gives SHAP values for the first `n_trees` trees, in XGBoost's order.
  void Explain(ModelView const& model, int n_trees, RowSource const& rows, HostFields const& fields,
               Explanation kind, bool approximate, std::vector<float>* out) const;

 private:
  [[nodiscard]] std::shared_ptr<predict::Model const> Read(ModelView const& model) const;
  [[nodiscard]] predict::HostRowPipeline Open(ExecutionContext& context, predict::Job const& job,
                                              std::size_t n_rows, std::size_t n_columns,
                                              std::span<float> out) const;
  void Run(predict::Job const& job, RowSource const& rows, std::span<float> out) const;
  void RunOnKept(predict::Job const& job, RawMatrix const& values, std::span<float> out) const;

  std::shared_ptr<BoosterState const> state_;
  /// Declared before `copy_`, whose memory may be freed on these contexts' streams.
  mutable predict::ContextPool contexts_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<predict::Model> copy_;
};

}  // namespace shardwood::api
