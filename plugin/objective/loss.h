// The base class of XGBoost's built-in objectives, and how to make one from its name.
//
// A `Loss` is an `Objective` that also checks the labels and estimates the intercept. Each built-in
// objective derives from it, implements three private functions, and is listed in catalogue.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "objective/objective.h"
#include "objective/parameters.h"

namespace shardwood {

/// What `lambdarank_unbiased` has learnt about each of the first positions of a query: how strongly
/// the position alone favours a relevant row, and an irrelevant one.
struct PositionBias {
  std::vector<float> relevant;    ///< XGBoost's "ti+".
  std::vector<float> irrelevant;  ///< XGBoost's "tj-".
};

class Loss : public Objective {
 public:
  void Gradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                RandomKey round, Gradients* out) final;

  /// XGBoost's `base_score`, with one value for each output. The values are on the scale of
  /// predictions, and XGBoost turns them into margins. Waits for the devices.
  [[nodiscard]] std::vector<float> Intercept(Communicator& comm, Fields const& fields);

  /// Null unless the loss learns a position bias. The caller saves and restores it with the model.
  [[nodiscard]] virtual PositionBias* Bias() { return nullptr; }

 protected:
  /// Gives every row the margins `from`, one for each output, and returns where one Newton step
  /// without regularisation takes them.
  [[nodiscard]] std::vector<float> NewtonStep(Communicator& comm, Fields const& fields,
                                              std::vector<float> const& from);

 private:
  /// Throws unless the fields suit this loss, and returns how many outputs it has for them.
  ///
  /// It runs once for each `Fields::version`. The same version may later come in another layout,
  /// even if only the streams differ. So whatever a loss keeps on the devices must also be rebuilt
  /// when the layout changes.
  virtual std::size_t Prepare(Communicator& comm, Fields const& fields) = 0;
  [[nodiscard]] virtual bool TakesQueryWeights() const { return false; }
  /// The work of `Gradient`, on fields and margins that have been checked.
  virtual void QueueGradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                             RandomKey round, Gradients* out) = 0;
  /// The work of `Intercept`, likewise.
  virtual std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) = 0;

  /// Calls `Prepare` on all workers if the fields of any of them have changed.
  void PrepareOnce(Communicator& comm, Fields const& fields);

  std::uint64_t prepared_version_ = 0;  ///< 0: none.
  std::size_t n_outputs_ = 0;
};

/// `name` is a value of XGBoost's parameter `objective`.
[[nodiscard]] bool IsKnownLoss(std::string_view name);
/// Throws for an unknown name.
std::unique_ptr<Loss> MakeLoss(std::string_view name, LossParameters const& parameters);

}  // namespace shardwood
