// XGBoost's built-in objectives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "objective/objective.h"
#include "objective/parameters.h"

namespace shardwood {

/// What unbiased ranking has learnt about each of the first positions of a query.
struct PositionBias {
  std::vector<float> relevant;    ///< XGBoost's "ti+".
  std::vector<float> irrelevant;  ///< XGBoost's "tj-".
};

/// An objective that checks its fields once for each version of them, and knows its intercept.
class Loss : public Objective {
 public:
  void Gradient(Fields const& fields, Column<float> const& margins, RandomKey round,
                Gradients* out) final;

  /// XGBoost's `base_score`: one value an output, before the link is undone.
  [[nodiscard]] std::vector<float> Intercept(Fields const& fields);

  /// Null unless the loss learns one.
  [[nodiscard]] virtual PositionBias* Bias() { return nullptr; }

 protected:
  /// One Newton step, without regularisation, from the same margins on every row.
  [[nodiscard]] std::vector<float> NewtonStep(Fields const& fields, std::vector<float> const& from);

 private:
  /// Throws unless the fields suit this loss. Returns how many outputs it then has.
  virtual std::size_t Prepare(Fields const& fields) = 0;
  [[nodiscard]] virtual bool TakesQueryWeights() const { return false; }
  virtual void Queue(Fields const& fields, Column<float> const& margins, RandomKey round,
                     Gradients* out) = 0;
  virtual std::vector<float> Estimate(Fields const& fields) = 0;

  void PrepareOnce(Fields const& fields);

  std::uint64_t prepared_version_ = 0;
  std::size_t n_outputs_ = 0;
};

[[nodiscard]] bool IsKnownLoss(std::string_view name);
/// Throws for an unknown name.
std::unique_ptr<Loss> MakeLoss(std::string_view name, LossParameters const& parameters);

}  // namespace shardwood
